package main

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"strconv"

	"github.com/sandexec/sandexec/launch"
	"github.com/sandexec/sandexec/linux"
	"github.com/sandexec/sandexec/middleware"
	"github.com/sandexec/sandexec/profile"
	"github.com/sandexec/sandexec/profilefile"
	"github.com/sandexec/sandexec/sandexec"
	"github.com/sandexec/sandexec/seatbelt"
	"github.com/sandexec/sandexec/windows"
)

// A policy is the profile, and the backend, that the flags describe.
type policy struct {
	base, rules                                        profile.Profile
	network, proxy, loopback, privateTemp, dropSecrets bool
	kernelOnly                                         bool
	linux                                              linux.Backend
	windows                                            windows.Backend
}

// bases are the choices of --profile.
var bases = map[string]profile.Profile{
	"workspace":   profile.Default(),
	"agent":       profile.Agent(),
	"read-only":   profile.ReadOnly(),
	"minimal":     profile.Minimal(),
	"full-access": profile.FullAccess(),
}

const (
	baseNames = "workspace (the default), agent, read-only, minimal, full-access"
	engines   = "native, bubblewrap or landlock on Linux, unelevated or elevated on Windows"
)

// loadBase prefers a base to a file, which a command could have left.
func loadBase(name string) (profile.Profile, error) {
	if base, ok := bases[name]; ok {
		return base, nil
	}
	base, err := profilefile.Load(name)
	if e, ok := errors.AsType[*profilefile.Error](err); ok && e.Line == 0 && errors.Is(e, fs.ErrNotExist) {
		return base, errors.New("no such base or file; choose " + baseNames + ", or a file's path")
	} else if err != nil {
		return base, fmt.Errorf("cannot load it:\n%w\ncorrect the file", err)
	}
	return base, nil
}

func policyFlags(flags *flag.FlagSet) *policy {
	p := new(policy)
	chosen := false
	flags.Func("profile", "start from `NAME|FILE`: "+baseNames+", or a TOML file", func(name string) (err error) {
		if chosen {
			return errors.New("it would replace the first; give one, and have that file name the other in extends")
		}
		chosen = true
		p.base, err = loadBase(name)
		return err
	})
	repeated := func(name, usage string, add func(profile.Profile, ...string) profile.Profile) {
		flags.Func(name, usage, func(value string) error {
			p.rules = add(p.rules, value)
			return nil
		})
	}
	repeated("with", fmt.Sprintf("add what `PRESET` needs, one of %v", profile.Presets()),
		func(p profile.Profile, name ...string) profile.Profile { return p.Use(profile.Preset(name[0])) })
	repeated("write", "allow writing `PATH`", profile.Profile.Write)
	repeated("read", "make `PATH` readable but not writable", profile.Profile.Read)
	repeated("deny", "refuse all access to `PATH`, which may be a quoted glob", profile.Profile.Deny)
	repeated("allow-host", "limit the network to `HOST`, such as example.com, '*.example.com:443' or 10.0.0.0/8, through a proxy", profile.Profile.AllowHosts)
	repeated("deny-host", "take `HOST` out of those allowed", profile.Profile.DenyHosts)
	flags.Func("allow-port", "allow connecting to TCP `PORT` on the host's loopback", func(text string) error {
		port, err := strconv.Atoi(text)
		if p.rules = p.rules.AllowPorts(port); err != nil {
			return errors.New("give a number from 1 to 65535")
		}
		return nil
	})
	repeated("allow-socket", "allow connecting to the Unix socket at `PATH`", profile.Profile.AllowSockets)
	repeated("witness", "watch for `DENIALS`: off, writes (the default on Linux) or all, which adds reads",
		func(p profile.Profile, name ...string) profile.Profile { return p.Witness(profile.Witness(name[0])) })
	repeated("protect", "keep `NAME` read-only in each writable directory, like .git", profile.Profile.Protect)
	repeated("keep-env", "drop secrets from the environment, but not `VARIABLE`", profile.Profile.DropSecrets)
	repeated("waive", fmt.Sprintf("run even without `GUARANTEE`, one of %v", profile.Guarantees()),
		func(p profile.Profile, name ...string) profile.Profile { return p.Waive(profile.Guarantee(name[0])) })
	flags.BoolVar(&p.network, "network", false, "allow the network")
	flags.BoolVar(&p.proxy, "proxy", false, "allow the presets' package hosts, through a proxy; --allow-host does too")
	flags.BoolVar(&p.loopback, "loopback", false, "on macOS, allow the host's loopback; Linux has a private one")
	flags.BoolVar(&p.dropSecrets, "drop-secrets", false, "drop tokens, keys and passwords from the environment")
	flags.BoolVar(&p.privateTemp, "private-temp", false, "replace the temp directory with an empty one")
	flags.BoolVar(&p.kernelOnly, "kernel-only", false, "on Linux, let no file call wait for a supervisor; denials of files are then inferred from standard error")
	flags.Func("engine", "try only `ENGINE`: "+engines, func(name string) error {
		switch level := windows.Level(name); {
		case slices.Contains(linux.Engines(), linux.Engine(name)):
			p.linux.Engine = linux.Engine(name)
		case level == windows.Unelevated || level == windows.Elevated:
			p.windows.Level = level
		default:
			return errors.New("choose " + engines)
		}
		return nil
	})
	flags.BoolVar(&p.windows.MediumIntegrity, "medium-integrity", false, "on Windows, label no file, and leave deletes unconfined")
	flags.BoolVar(&p.linux.Placeholders, "placeholders", false, "on Linux, guard a missing .git and the like with an empty directory, not the broker; --kernel-only does too")
	return p
}

// checkEngine refuses an engine of another system, which would be ignored.
func (p *policy) checkEngine(system profile.System) error {
	if p.linux.Engine != "" && system != profile.Linux || p.windows.Level != "" && system != profile.Windows {
		return fmt.Errorf("%s does not have that --engine; leave it out, or choose %s", system, engines)
	}
	return nil
}

func (p *policy) backend(system profile.System) launch.Backend {
	switch system {
	case profile.Linux:
		return p.linux
	case profile.Darwin:
		return seatbelt.Backend{}
	case profile.Windows:
		return p.windows
	}
	return middleware.DefaultBackend()
}

// runner returns one that confines commands on this system.
func (p *policy) runner() sandexec.Runner {
	return sandexec.Runner{Profile: p.profile(), Chain: middleware.Default().Replace(middleware.Transform(p.backend(thisSystem)))}
}

const thisSystem = profile.System(runtime.GOOS)

func (p *policy) profile() profile.Profile {
	rules := p.rules
	if p.network {
		rules = rules.AllowNetwork()
	}
	if p.proxy {
		rules = rules.AllowHosts()
	}
	if p.loopback {
		rules = rules.AllowLoopback()
	}
	if p.dropSecrets {
		rules = rules.DropSecrets()
	}
	if p.privateTemp {
		rules = rules.PrivateTemp()
	}
	if p.kernelOnly {
		rules = rules.KernelOnly()
	}
	return rules.WithDefault(p.base)
}
