// Package filter holds the built-in seccomp filters, as compiled by libseccomp
// from the table in gen. They are checked in so that users need no cgo.
package filter

import "embed"

//go:generate go run -tags libseccomp ./gen

//go:embed bpf/*.bpf
var programs embed.FS

// A Name identifies a filter.
type Name string

// The filters.
const (
	// Base is for every sandbox. Load it with [Prologue] in front.
	Base Name = "base"
	// NoSetID keeps root from leaving a setuid or setgid file on the host.
	NoSetID Name = "no-setid"
	// NoUnixSockets is for kernels whose Landlock cannot tell the host's
	// sockets from the sandbox's own.
	NoUnixSockets Name = "no-unix-sockets"
	// NoGroupSignal is for kernels whose Landlock cannot keep kill(0, sig) from
	// reaching the caller.
	NoGroupSignal Name = "no-group-signal"
	// NoListener keeps a command from answering for a supervisor that has gone.
	NoListener Name = "no-listener"
	// NoUnixDatagrams is the part of NoUnixSockets that no broker can ease.
	NoUnixDatagrams Name = "no-unix-datagrams"
	// NoOpenat2 goes with NoSetID where the kernel would let root make a file, since the
	// mode of an openat2 is out of a filter's sight.
	NoOpenat2 Name = "no-openat2"
	// NoUnbrokered refuses what a broker of files cannot honour: a Landlock ruleset of the
	// command's own, which would not bind the broker, and a delegation, which would make it wait.
	NoUnbrokered Name = "no-unbrokered"
	// NoIP stands in for a network namespace.
	NoIP Name = "no-ip"
	// OnlyTCP leaves, with Connects and NoUnixSockets, no way to an address but the broker.
	OnlyTCP Name = "only-tcp"
	// NoSharedIPC stands in for an ipc namespace, and guards a sandbox's mark.
	NoSharedIPC Name = "no-shared-ipc"
	// KeepMark guards the mark of one command, where the sandbox has none.
	KeepMark Name = "keep-mark"
	// NoFileFlags refuses the ioctls that change a file which is open for reading.
	NoFileFlags Name = "no-file-flags"
	// NoHiddenSignals refuses the ways to signal whose target is not in a register.
	NoHiddenSignals Name = "no-hidden-signals"
)

// These refuse calls whatever their target. A supervisor may then have one
// performed, or let it go on by its registers alone.
const (
	Metadata   Name = "metadata"
	Truncation Name = "truncation" // for Landlock ABI 2
	Scheduling Name = "scheduling" // of another process, and its limits
	Signals    Name = "signals"
	Connects   Name = "connects" // and new Unix sockets
)

// These pick the calls that a supervisor watches. Load them only as [Notifying].
const (
	Writes    Name = "writes"    // by path
	Addresses Name = "addresses" // connect and bind
	Datagrams Name = "datagrams"
	Reads     Name = "reads"
	Identity  Name = "identity" // changes of what a broker must copy
	Listens   Name = "listens"
)

// Program returns the named filter for goarch, or "" if there is none.
func Program(name Name, goarch string) string {
	program, _ := programs.ReadFile("bpf/" + string(name) + "_" + goarch + ".bpf")
	return string(program)
}

// Programs returns the named filters, joined.
func Programs(names []Name, goarch string) (joined string) {
	for _, name := range names {
		joined = Join(joined, Program(name, goarch))
	}
	return joined
}

// LastCall is the highest system call that the table takes into account.
// Before raising it, read what the newer calls can do.
const LastCall = 456

// Prologue returns the instructions for the two rules that libseccomp cannot
// compile ahead of time. Calls past [LastCall], and so all of x32's, fail with
// ENOSYS. And four calls pass if an unused argument is cookie, a secret with which
// the helper starts commands in a way that they themselves may not.
func Prologue(goarch string, cookie uint64) string {
	const openat2, landlockCreateRuleset = 437, 444
	clone, setrlimit := uint32(56), uint32(160)
	if goarch == "arm64" {
		clone, setrlimit = 220, 164
	}
	var program assembler
	program.add(load, 0, numberOffset)
	program.add(jumpIfAbove, 1, LastCall)
	program.add(ret, 0, enosys)
	for _, spare := range []struct{ call, index uint32 }{{clone, 5}, {openat2, 5}, {setrlimit, 3}, {landlockCreateRuleset, 3}} {
		program.add(load, 0, numberOffset)
		program.add(jumpIfEqual, 5, spare.call)
		program.allowCookie(spare.index, cookie)
	}
	return string(program)
}
