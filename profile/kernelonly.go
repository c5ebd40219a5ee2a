package profile

// KernelOnly leaves the rules on files to the kernel alone. On Linux no file call
// of the command's then waits for a supervisor, so none is slowed, or interrupted
// by a signal. That has a price:
//
//   - A missing protected name gets a placeholder, which is an empty directory
//     that stays for as long as the sandbox lasts.
//   - Denials of files are inferred from standard error. Connections and forbidden
//     system calls are still witnessed. To ask for [WitnessWrites] or [WitnessAll]
//     as well is an error.
//   - A profile or host that needs a supervisor for files is refused at launch.
//     [PresetGit] needs one, and so does a host with no namespaces, unless
//     [Metadata] and [CarveOuts] are waived.
//
// On macOS and Windows no call ever waits for a supervisor, so it changes nothing
// there. Like any other method, it gives [FullAccess] a sandbox.
func (p Profile) KernelOnly() Profile {
	return p.with(func(s *spec) { s.kernelOnly = true })
}

// KernelOnly reports whether the profile forbids making the command's file calls
// wait for a supervisor. See [Profile.KernelOnly].
func (r *Resolved) KernelOnly() bool { return r.profile.value().kernelOnly }
