//go:build unix

package sieve_test

import (
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/sandexec/sandexec/internal/pathtree"
	"github.com/sandexec/sandexec/internal/testbed"
	"github.com/sandexec/sandexec/linux/internal/sieve"
	"github.com/sandexec/sandexec/linux/internal/wire"
	"github.com/sandexec/sandexec/profile"
)

func TestMain(m *testing.M) { testbed.Main(m, nil) }

func list(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

func covers(grants []string, path string) bool {
	return slices.ContainsFunc(grants, func(g string) bool { return pathtree.Contains(g, path) })
}

// What Landlock would allow on these grants alone, the profile must allow.
func TestGrantsAgreeWithProfile(t *testing.T) {
	var files, direct int
	for seed := range uint64(500) {
		w := testbed.NewWorld(t, rand.New(rand.NewPCG(seed, 7)))
		r, err := w.Profile.ResolveFor(t.Context(), profile.Linux)
		if err != nil {
			continue
		}
		var writable, guarded []string
		for _, rule := range r.Rules() {
			if rule.Access == profile.AccessWrite {
				writable = append(writable, rule.Path)
			} else {
				guarded = append(guarded, rule.Path)
			}
		}
		for _, pin := range r.Pins() {
			guarded = append(guarded, pin.Path)
		}
		readable, _ := sieve.Readable(r.Rules(), list)
		regions := sieve.Divide(writable, guarded)
		for _, path := range w.Paths {
			v := r.Check(profile.OpRead, path)
			if info, err := os.Stat(v.Target); err == nil && !info.IsDir() {
				if files++; covers(readable, v.Target) != v.Allowed {
					t.Errorf("reading %s is granted: %v\n%v", v.Target, !v.Allowed, w)
				}
			}
			kernels, allowed := covers(regions.Of(wire.Kernel), v.Target), r.AllowsReal(profile.OpWrite, v.Target)
			if kernels {
				direct++
			}
			if kernels && !allowed || allowed && !kernels && !covers(regions.Of(wire.BrokerWrites), v.Target) {
				t.Errorf("writing %s is the kernel's: %v, and allowed: %v\n%v", v.Target, kernels, allowed, w)
			}
		}
	}
	if files < 200 || direct < 20 {
		t.Errorf("only %d files, and %d paths of the kernel's", files, direct)
	}
}
