//go:build linux && (amd64 || arm64)

package linux_test

import (
	"errors"
	"os/exec"
	"testing"

	"github.com/sandexec/sandexec/internal/testbed"
	"github.com/sandexec/sandexec/launch"
	"github.com/sandexec/sandexec/linux"
	"github.com/sandexec/sandexec/profile"
	"github.com/sandexec/sandexec/sandexec"
)

func TestMain(m *testing.M) {
	testbed.Main(m, testbed.Children{
		"try":            testbed.TryChild,
		"fault":          startWithFault,
		"busy":           busyCaller,
		"starved":        starved,
		"calls":          refusedCalls,
		"nested":         nested,
		"remounted":      remounted,
		"old-kernel":     onOldKernel,
		"inherit":        inheritance,
		"foreground":     foreground,
		"blinded":        blinded,
		"flood":          flood,
		"raw-calls":      rawCalls,
		"random-ops":     randomOps,
		"race":           raceTheBroker,
		"many":           manyConnections,
		"stopped-caller": stoppedCaller,
		"another-user":   asAnotherUser,
		"launcher":       launcher,
		"second-proc":    secondProc,
		"choose":         choose,
		"release":        onRelease,
		"no-nesting":     withoutNesting,
		"no-programs":    withoutPrograms,
		"own-dev":        withOwnDev,
		"listen":         listenOnLoopback,
		"set-id":         makeSetuidFiles,
		"exhausted":      exhaustedCaller,
		"restarting":     withoutKillableWait,
	})
}

func TestUnprivileged(t *testing.T) { testbed.Unprivileged(t) }

// Short forms, since the tests are made of little else.
var (
	allow, refuse, expect = testbed.Allow, testbed.Refuse, testbed.Expect
	must, under           = testbed.Must, testbed.Under
	shell, succeed        = testbed.Shell, testbed.Succeed
)

// with returns a runner whose commands get profile p from backend b.
func with(b linux.Backend, p profile.Profile) sandexec.Runner {
	return sandexec.Runner{Profile: p, Chain: testbed.ChainOf(b)}
}

func open(t testing.TB, r sandexec.Runner) *sandexec.Sandbox {
	t.Helper()
	sb, err := r.Open(t.Context(), profile.Profile{})
	must(t, err)
	t.Cleanup(func() { must(t, sb.Close()) })
	return sb
}

func onEachEngine(t *testing.T, test func(*testing.T, linux.Backend)) {
	for _, e := range linux.Engines() {
		if e == linux.Bubblewrap && testing.Short() {
			continue // it differs from native only in how it starts
		}
		t.Run(string(e), func(t *testing.T) {
			if e == linux.Bubblewrap {
				testbed.Need(t, "bwrap")
			}
			test(t, linux.Backend{Engine: e})
		})
	}
}

// child returns an unconfined command that plays the named child.
func child(name string, args ...string) *exec.Cmd {
	return exec.Command(testbed.Self(), testbed.Argv(name, args...)...)
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func isRefusal(err error) bool {
	_, ok := errors.AsType[*launch.Error](err)
	return ok
}

type fault = testbed.Fault
