// Package supervisor answers a sandbox's seccomp notifications in the calling process.
// If there is a broker of files, that receives them, and refers to the supervisor only
// those that it does not settle itself. The supervisor has two roles.
//
// As a witness it notes the calls that the profile refuses, and lets them go on
// for the kernel to refuse. What it reads of a command's memory and paths can
// change under it, so nothing is allowed on that evidence.
//
// It also eases what the filter has to refuse wholesale. It sends a copy of an allowed
// connect to the helper to be performed, and lets a call on another process go on if its
// registers alone show that to be one of the sandbox's.
//
// A call that it does not understand gets the kernel's answer, or the filter's.
// If nobody answers, a notified call waits or fails.
package supervisor
