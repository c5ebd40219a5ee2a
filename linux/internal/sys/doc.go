// Package sys makes the system calls that package syscall lacks, for the helper
// and the packages that it imports. Those cannot use golang.org/x/sys: see the
// comment of package helper.
//
// The helper's main thread runs under the sandbox's own seccomp filter, and is
// also the thread that answers the filter's notifications. It would wait for itself
// if it made a watched call in the ordinary way, so it makes those with [Call].
package sys
