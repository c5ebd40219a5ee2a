package text_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandexec/sandexec/linux/internal/text"
)

func FuzzAgreesWithStrings(f *testing.F) {
	for _, seed := range [][2]string{{"", ""}, {"a", "ab"}, {"/a//b/", "/"}, {"Uid:\t0 1\t2", "\t "}, {"x (deleted)", " (deleted)"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, s, part string) {
		before, after, found := text.Cut(s, part)
		wantBefore, wantAfter, wantFound := strings.Cut(s, part)
		if before != wantBefore || after != wantAfter || found != wantFound || text.Contains(s, part) != found {
			t.Errorf("Cut(%q, %q) = %q, %q, %v", s, part, before, after, found)
		}
		if text.HasPrefix(s, part) != strings.HasPrefix(s, part) || text.HasSuffix(s, part) != strings.HasSuffix(s, part) {
			t.Errorf("HasPrefix or HasSuffix is wrong for %q and %q", s, part)
		}
		want := strings.FieldsFunc(s, func(r rune) bool { return r == '/' || r == ' ' })
		if got := text.Fields(s, "/ "); !slices.Equal(got, want) {
			t.Errorf("Fields(%q) = %q", s, got)
		}
	})
}
