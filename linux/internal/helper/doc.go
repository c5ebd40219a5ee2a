// Package helper is the process that builds a sandbox and starts commands in it.
//
// The caller runs its own program again, in new namespaces and with
// [wire.Marker] set, and this package's init takes that process over. It is an
// interpreter: the caller makes the plan, which arrives as messages. Between those, the
// helper serves the commands' calls with package broker.
//
// Go initialises a package as soon as its imports are ready, in the order of
// import paths. This one, and all that it imports, use only those standard packages that
// are ready before package time is: syscall, strconv and slices, but not strings. So it runs
// before any of the program's packages that use os or time. A test has the list.
package helper
