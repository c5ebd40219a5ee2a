// Package notify receives and answers the notifications of a seccomp filter. See
// seccomp_unotify(2).
//
// A thread that makes a watched system call waits in the kernel. A [Queue] receives
// the [Call] from the filter's [Listener], and whoever serves it then sends an
// [Answer]. Both the broker, in the helper, and the supervisor, in the calling
// program, use this package. That limits what it may import: see the comment of package helper.
package notify
