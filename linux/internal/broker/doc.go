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
//     denial if there is one, and answers. So it does for every call that is not on files.
//
// # Threads
//
// Landlock lets a thread inspect only processes that descend from its own domain, so
// the thread that serves calls is the one that starts commands. Landlock holds its
// making, moving and removing of names to the writable paths. It cannot so hold its
// opening of files, or no command could open its own /dev/stdout again. The serving
// thread therefore opens no existing file: threads that are wholly confined do that.
// A call that may wait for another process gets such a thread to itself.
//
// This package keeps to the helper's imports.
package broker
