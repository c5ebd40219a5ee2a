//go:build linux && (amd64 || arm64)

package broker

import (
	"testing"

	"github.com/sandexec/sandexec/linux/internal/wire"
)

// Verdict is a verdict with its fields exported.
type Verdict struct {
	Readable, Writable, Removable bool
	Writer                        wire.Writer
}

// Judge returns the function that gives the verdicts of w.
func Judge(w *wire.Policy) func(string) Verdict {
	p := newPolicy(w)
	return func(path string) Verdict {
		v := p.judge(path)
		return Verdict{v.readable, v.writable, v.removable, v.writer}
	}
}

// SetHeedsCase makes every directory seem to tell cases apart, or not, until the test ends.
func SetHeedsCase(t *testing.T, heeds bool) {
	before := heedsCase
	heedsCase = func(string) bool { return heeds }
	t.Cleanup(func() { heedsCase = before })
}
