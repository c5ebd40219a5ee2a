// Package wire defines what the calling process and the helper say to each
// other: one [Setup], then any number of [Spawn]s, each answered by a [Reply].
// On a second socket the supervisor sends [Job]s, which get no reply.
//
// The helper imports it, so it may import only packages syscall and codec.
package wire

import "syscall"

// A process is a helper if it starts with Marker set in its environment.
// Change Version whenever a message changes: the helper may be another build.
const (
	Marker  = "SANDEXEC_HELPER"
	Version = "6"
)

// The descriptors that a helper starts with.
const (
	ControlFD  = 3 // the socket that carries the messages
	LifelineFD = 4 // a pipe whose end-of-file means that the caller is gone
)

// Setup describes a sandbox. If the message carries a descriptor, that is the
// scratch file system; if not, the helper makes one.
type Setup struct {
	// Join, if set, is the whole message, and the descriptor is a user namespace.
	Join Join
	// UIDMap and GIDMap are empty if the caller has written the maps.
	UIDMap, GIDMap string
	NewNetwork     bool // make one, for the commands alone
	Loopback       bool // bring up the new network's loopback
	// Sockets are the families of the TCP sockets to make there. They go back with
	// the reply, before any other descriptor.
	Sockets []uint32
	OneShot bool // exit after the first Spawn
	// Mark is set in a sandbox with no namespaces, whose Tree has no mounts.
	Mark     uint64
	Tree     Tree
	Landlock Landlock
	Broker   Broker
	// The capabilities that commands keep, and that the helper keeps besides.
	CommandCaps, HelperCaps uint64
	// Filter is a BPF program for the helper and so for all commands. Notifier, if
	// any, is tried first. With no Filter it must load. Its listener goes back with
	// the reply, then the socket for referrals if there is a broker of files, and then
	// the socket for jobs if there is one of sockets.
	Filter, Notifier string
	NotifierFlags    uint64 // for seccomp(2)
	// CommandFilters are loaded just before each exec.
	CommandFilters []string
	// OtherUsersFilter, if any, is loaded too for a command that is not to run as root.
	// That command then gets each grant's ForOtherUsers.
	OtherUsersFilter string
	// Cookie is the spare argument with which the helper's own calls pass the filter.
	Cookie uint64
}

// Join has the helper start another in its place, inside a user namespace.
type Join struct {
	Namespaces uint64 // to make there, as CLONE_ flags
	Caps       uint64 // to keep across the exec
}

// Landlock holds access masks as the kernel defines them.
type Landlock struct {
	// All commands are in the Shared layer, so that they can reach each other. So is the
	// thread that starts them, which Landlock therefore lets inspect them. Each command
	// then enters Reads, and an Own that also grants WriteFile on its descriptors.
	Shared, Reads, Own Layer
	WriteFile          uint64
}

// A Layer is a ruleset. One that handles nothing is left out.
type Layer struct {
	Handled, Scoped uint64
	Grants          []Grant
}

// A Grant gives access at and under a path that is free of links.
type Grant struct {
	Path                  string
	Access, ForOtherUsers uint64
	Socket                bool // it must be one: on a directory the right would cover all inside
	Optional              bool // it may have gone
}

// A Tree is the file system that commands see.
type Tree struct {
	Nodes  []Node  // made on the scratch file system, in order
	Mounts []Mount // in order; the first is the root
	Decoys []Decoy
	// The tree is out of date once a path in Watched names another file, or one
	// in Absent names any.
	Watched, Absent []string
}

// An Entry is a path that exists.
type Entry struct {
	Path string
	Dir  bool
}

// A Node is a symbolic link if it has a Target, or else a file or a directory.
type Node struct {
	Entry
	Mode            uint32
	Target, Content string
}

// Nodes that every Tree has.
const (
	MaskDir  = "mask-dir"
	MaskFile = "mask-file"
	NewRoot  = "root" // where the tree is put together
)

// Source says what a Mount shows.
type Source uint8

// The sources.
const (
	FromHost    Source = iota // the host's files at the same path
	FromScratch               // the Node that the Mount names
	FromProc                  // the sandbox's own processes
	FromDevpts                // the sandbox's own terminals
)

// A Mount puts a source at Path.
type Mount struct {
	Path     string
	Source   Source
	Node     string
	Writable bool
	Devices  bool // device files work
}

// A Decoy is a hidden second mount of Dir, on which Pins are made mount points.
// The kernel then refuses to rename or remove them through any mount, while
// renames across them still work, as they would not across a visible mount.
type Decoy struct {
	Dir  string
	Pins []Entry // relative to Dir, deepest first
}

// Spawn describes a command. The message carries one descriptor for each true
// element of Files, then the terminal if Foreground is set, and then the
// cgroup.procs of a cgroup to join if Cgroup is.
type Spawn struct {
	Path, Dir string
	Args, Env []string
	// Files says which descriptors are given. Of the others, 0 to 2 are the null
	// device and the rest are closed.
	Files []bool

	Umask            uint32
	Ignored, Blocked uint64 // signal sets
	NoCoreDumps      bool
	Tag              uint64 // if not 0, the soft RLIMIT_LOCKS

	// These are for a command with limits. Zero is none.
	Mark                 uint64 // the hard RLIMIT_LOCKS, in a sandbox that has no Mark
	Filter               string // a BPF program that guards it
	FileSize, CPUSeconds uint64
	Cgroup               bool

	// These are as in syscall.SysProcAttr.
	Setsid, Setpgid, Foreground, Setctty, Noctty bool
	Ctty, Pdeathsig                              uint32
	SetIDs, SetGroups                            bool
	UID, GID                                     uint32
	Groups                                       []uint32
}

// Reply answers a Setup or a Spawn.
type Reply struct {
	// Pid is the new child of the caller's, if any: init, or the command.
	// It must be reaped even after a failure.
	Pid     uint32
	Failure Failure // with no Step on success
}

// A Step is something that the helper does, worded for an error message.
type Step string

// The steps that the caller tells apart.
const (
	StepUnshare   Step = "create a namespace"
	StepMapIDs    Step = "map user and group ids"
	StepIsolate   Step = "make mounts private"
	StepProc      Step = "mount /proc"
	StepLoopback  Step = "bring up loopback"
	StepMount     Step = "mount"
	StepJoin      Step = "join the user namespace"
	StepListen    Step = "install the supervisor"
	StepLandlock  Step = "apply Landlock"
	StepVerify    Step = "verify"
	StepFork      Step = "fork"
	StepCgroup    Step = "join the cgroup"
	StepAttribute Step = "apply SysProcAttr"
	StepChdir     Step = "change directory"
	StepExec      Step = "execute"
)

// A Failure is a step that the kernel refused.
type Failure struct {
	Step  Step
	Path  string
	Errno syscall.Errno
}

func (f *Failure) Error() string {
	if f.Path == "" {
		return string(f.Step) + ": " + f.Errno.Error()
	}
	return string(f.Step) + " " + f.Path + ": " + f.Errno.Error()
}

// Unwrap returns f.Errno.
func (f *Failure) Unwrap() error { return f.Errno }
