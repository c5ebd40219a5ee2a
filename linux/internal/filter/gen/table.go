//go:build linux

package main

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandexec/sandexec/linux/internal/filter"
	"github.com/sandexec/sandexec/linux/seccomp"
)

type rules = []seccomp.Rule

// table lists what each filter refuses. The constants and the positions of the
// arguments that it uses are the same on amd64 and arm64.
func table() map[filter.Name]rules {
	return map[filter.Name]rules{
		filter.Base:          base(),
		filter.NoSetID:       noSetID(),
		filter.NoOpenat2:     {{Syscall: "openat2", Errno: unix.ENOSYS}},
		filter.NoGroupSignal: {refuse("kill", is(0, 0))},
		filter.NoListener: {{
			Syscall: "seccomp", Errno: unix.EBUSY, // as the kernel says while ours is open
			When: []seccomp.Arg{is(0, unix.SECCOMP_SET_MODE_FILTER), has(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)},
		}},
		filter.KeepMark:  keepMark(),
		filter.Writes:    writes(),
		filter.Datagrams: {refuse("sendto", notNull(4))},
		filter.Reads: {
			refuse("open", lacks(1, unix.O_PATH)), refuse("openat", lacks(2, unix.O_PATH)), refuse("execve"),
		},
		filter.Addresses: all("connect", "bind"),
		filter.Identity:  all("umask", "capset"),
		filter.Listens:   all("listen"),

		filter.NoUnixSockets:   append(noUnixDatagrams("socketpair"), refuse("socket", is(0, unix.AF_UNIX))),
		filter.NoUnixDatagrams: append(noUnixDatagrams("socketpair"), noUnixDatagrams("socket")...),
		filter.Connects:        {refuse("socket", is(0, unix.AF_UNIX)), refuse("connect")},
		filter.NoUnbrokered: {
			{Syscall: "landlock_create_ruleset", Errno: unix.ENOSYS},
			{Syscall: "fcntl", Errno: unix.EINVAL, When: []seccomp.Arg{is(1, unix.F_SETDELEG)}}, // as before Linux 6.19
		},

		filter.NoIP:            {refuse("socket", is(0, unix.AF_INET)), refuse("socket", is(0, unix.AF_INET6))},
		filter.OnlyTCP:         onlyTCP(),
		filter.NoSharedIPC:     noSharedIPC(),
		filter.NoFileFlags:     noFileFlags(),
		filter.NoHiddenSignals: noHiddenSignals(),
		filter.Metadata: all("chmod", "fchmod", "fchmodat", "fchmodat2", "chown", "fchown", "lchown", "fchownat",
			"utime", "utimes", "futimesat", "utimensat", "setxattr", "lsetxattr", "fsetxattr", "removexattr", "lremovexattr", "fremovexattr"),
		filter.Truncation: truncation(),
		filter.Scheduling: scheduling(),
		filter.Signals:    append(all("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo"), refuse("fcntl", is(1, unix.F_SETOWN))),
	}
}

// noUnixDatagrams is because a datagram can be aimed anywhere; a stream cannot.
func noUnixDatagrams(call string) (r rules) {
	for _, kind := range []uint64{unix.SOCK_DGRAM, unix.SOCK_RAW} {
		r = append(r, refuse(call, is(0, unix.AF_UNIX), seccomp.Arg{Index: 1, Mask: 0xf, Value: kind}))
	}
	return r
}

func base() rules {
	const ioprioWhoPgrp = 2
	r := slices.Concat(
		// Ways to rearrange the sandbox, or to gain capabilities in a new one.
		all("mount", "umount2", "pivot_root", "chroot", "open_tree", "move_mount", "mount_setattr",
			"fsopen", "fsconfig", "fsmount", "fspick", "setns"),
		// Ways round paths, or round this filter.
		all("open_by_handle_at", "io_uring_setup", "io_uring_enter", "io_uring_register"),
		// Key rings have no namespace.
		all("add_key", "request_key", "keyctl"),
		// Parts of the kernel that exploits need more often than programs do.
		all("bpf", "perf_event_open", "userfaultfd", "fanotify_init", "lookup_dcookie", "uselib"),
		// Running the machine.
		all("init_module", "finit_module", "delete_module", "kexec_load", "kexec_file_load", "reboot",
			"swapon", "swapoff", "acct", "syslog", "quotactl", "quotactl_fd", "iopl", "ioperm",
			"settimeofday", "clock_settime", "vhangup"),
		rules{
			refuse("unshare", has(0, unix.CLONE_NEWUSER)),
			refuse("clone", has(0, unix.CLONE_NEWUSER)),
			// Its flags are out of a filter's sight. Programs fall back on clone.
			{Syscall: "clone3", Errno: unix.ENOSYS},

			// A command is a child of the caller's. These would give the caller a
			// child or a tracee that it knows nothing of, and so never reaps.
			refuse("clone", seccomp.Arg{Index: 0, Mask: unix.CLONE_PARENT | unix.CLONE_THREAD, Value: unix.CLONE_PARENT}),
			refuse("ptrace", is(0, unix.PTRACE_TRACEME)),

			// The terminal and the process group are shared with the caller.
			refuse("ioctl", is(1, unix.TIOCSTI)),
			refuse("ioctl", is(1, unix.TIOCLINUX)),
			refuse("setpriority", is(0, unix.PRIO_PGRP)),
			refuse("ioprio_set", is(0, ioprioWhoPgrp)),
		},
	)
	// Other families, such as AF_VSOCK, ignore network namespaces. The kernel
	// itself refuses families past 6 bits and netlink protocols past 5.
	for _, call := range []string{"socket", "socketpair"} {
		allowed := []uint64{unix.AF_UNIX}
		if call == "socket" {
			allowed = append(allowed, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK)
		}
		for _, family := range noneOf(0, 6, allowed...) {
			r = append(r, seccomp.Rule{Syscall: call, Errno: unix.EAFNOSUPPORT, When: []seccomp.Arg{family}})
		}
	}
	for _, protocol := range noneOf(2, 5, unix.NETLINK_ROUTE) {
		r = append(r, seccomp.Rule{Syscall: "socket", Errno: unix.EPROTONOSUPPORT, When: []seccomp.Arg{is(0, unix.AF_NETLINK), protocol}})
	}
	return r
}

func noSetID() (r rules) {
	const tmpfile = 0o20000000 // O_TMPFILE without O_DIRECTORY, which varies
	for _, bit := range []uint64{unix.S_ISUID, unix.S_ISGID} {
		r = append(r,
			refuse("chmod", has(1, bit)), refuse("fchmod", has(1, bit)),
			refuse("fchmodat", has(2, bit)), refuse("fchmodat2", has(2, bit)),
			refuse("creat", has(1, bit)), refuse("mknod", has(1, bit)), refuse("mknodat", has(2, bit)))
		for _, creates := range []uint64{unix.O_CREAT, tmpfile} {
			r = append(r, refuse("open", has(1, creates), has(2, bit)), refuse("openat", has(2, creates), has(3, bit)))
		}
	}
	return r
}

// writes leaves out the calls on a descriptor. Those would double the cost of
// unpacking an archive, and the descriptor has nearly always been opened to write.
func writes() rules {
	r := all("openat2", "creat", "truncate", "mkdir", "mkdirat", "mknod", "mknodat", "symlink", "symlinkat", "link", "linkat",
		"unlink", "unlinkat", "rmdir", "rename", "renameat", "renameat2",
		"chmod", "fchmodat", "fchmodat2", "chown", "lchown", "fchownat", "utime", "utimes", "futimesat",
		"setxattr", "lsetxattr", "removexattr", "lremovexattr")
	for _, flag := range []uint64{unix.O_WRONLY, unix.O_RDWR, unix.O_CREAT, unix.O_TRUNC} {
		r = append(r, refuse("open", has(1, flag)), refuse("openat", has(2, flag)))
	}
	return append(r, refuse("utimensat", notNull(1)))
}

func refuse(call string, when ...seccomp.Arg) seccomp.Rule {
	return seccomp.Rule{Syscall: call, When: when}
}

func all(calls ...string) (r rules) {
	for _, call := range calls {
		r = append(r, refuse(call))
	}
	return r
}

// is compares the 32 bits that the kernel reads.
func is(index uint, value uint64) seccomp.Arg {
	return seccomp.Arg{Index: index, Mask: 1<<32 - 1, Value: value}
}

func has(index uint, bits uint64) seccomp.Arg {
	return seccomp.Arg{Index: index, Mask: bits, Value: bits}
}

func lacks(index uint, bits uint64) seccomp.Arg { return seccomp.Arg{Index: index, Mask: bits} }

func notNull(index uint) seccomp.Arg { return seccomp.Arg{Index: index, Mask: 1<<64 - 1, Not: true} }

// noneOf returns conditions of which one holds just when the low width bits of
// the argument are none of values: the shortest prefixes that no value has.
func noneOf(index, width uint, values ...uint64) (args []seccomp.Arg) {
	for low := range width {
		mask := uint64(1<<width - 1<<low)
		for _, v := range values {
			arg := seccomp.Arg{Index: index, Mask: mask, Value: (v ^ 1<<low) & mask}
			taken := slices.ContainsFunc(values, func(w uint64) bool { return w&mask == arg.Value })
			if !taken && !slices.Contains(args, arg) {
				args = append(args, arg)
			}
		}
	}
	return args
}
