// Package broker makes, in the helper, the calls that a profile allows but that the
// kernel has to refuse to a command.
//
// Landlock can only grant. To keep a missing .codex from being made, it has to refuse
// every change in the workspace, and [Files] then makes the changes that are allowed.
// On older kernels [ServeSockets] likewise makes connections.
//
// # A file call
//
// [Files] receives every notification of the sandbox's filter. It copies the call's
// arguments, finds its target with package filecall, and looks up the target's path
// in the policy. Then it does one of three things:
//
//   - It lets the call continue, if Landlock allows that. This grants nothing.
//   - It makes the call itself, on the descriptors that it has found, and answers it.
//   - It sends a [Referral] to the supervisor in the calling program, which records a
//     denial if there is one, and answers. Calls that are not on files go there too, except
//     umask and capset, which the broker only notes.
//
// # Threads
//
// Landlock lets a thread inspect only processes that descend from its own domain, so the
// thread that serves calls is the one that starts commands. Landlock lets that thread make,
// rename and remove files only under the writable paths. Its opens cannot be restricted in the
// same way: commands inherit its restrictions, and could then not open /dev/stdout again. So
// existing files are opened by other threads, which are fully restricted. A call that may wait
// for another process gets such a thread to itself.
//
// The helper is the process that builds the sandbox. It starts before most of the standard
// library, which limits what this package may import: see the comment of package helper.
package broker
