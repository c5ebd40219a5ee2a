package helper_test

import (
	"go/build"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// early are the standard packages that Go initialises before package time, and so
// before os. Any other import could let a program's own init functions run in the helper.
var early = []string{"errors", "path", "runtime", "slices", "strconv", "sync/atomic", "syscall", "unsafe"}

func TestImports(t *testing.T) {
	const module = "github.com/sandexec/sandexec/"
	ctx := build.Default
	ctx.UseAllFiles = true // whatever their build constraints
	for pending := []string{"linux/internal/helper"}; len(pending) > 0; pending = pending[1:] {
		pkg, err := ctx.ImportDir(filepath.Join("../../..", pending[0]), 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range pkg.Imports {
			if dir, ours := strings.CutPrefix(path, module); ours {
				pending = append(pending, dir)
			} else if !slices.Contains(early, path) {
				t.Errorf("package %s imports %q, and the helper may use only %q", pkg.Name, path, early)
			}
		}
	}
}
