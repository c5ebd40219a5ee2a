// The floor is the least that a seccomp supervisor can cost. It does the work
// that no broker can avoid, in one thread, but it refuses nothing, so it is no
// sandbox. It needs x86-64 and Linux 6.9.
//
//	floor broker PROGRAM [ARG...]
//
// For each call that changes a file, it reads the path and identifies the parent
// directory. It creates files and directories on the command's behalf, and leaves
// the other calls to the kernel.

#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef __x86_64__
#error "the filter knows only the system calls of x86-64"
#endif

// These are newer than the headers of some distributions.
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1
#endif
#ifndef PIDFD_THREAD
#define PIDFD_THREAD O_EXCL
#endif

enum {
	FAILED = 125,     // This exit status means that the command did not start.
	PAGE = 4096,
	PATH_LIMIT = 256, // No path in the benchmark is longer.
};

// The listener is the descriptor on which notifications arrive.
static int listener = -1;

// The caller is the thread that made the latest call. Its descriptors stay open,
// because the next call most often comes from the same thread.
static struct {
	pid_t tid;
	int pidfd, proc_dir;
} caller = {0, -1, -1};

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
#define RETURN_IF(test, value, action) BPF_JUMP(BPF_JMP | test | BPF_K, value, 0, 1), RETURN(action)
#define RETURN_UNLESS(test, value, action) BPF_JUMP(BPF_JMP | test | BPF_K, value, 1, 0), RETURN(action)

// install_filter returns the listener of a filter that reports changes to files.
static int install_filter(void)
{
	struct sock_filter rules[] = {
		LOAD(nr),
		RETURN_IF(BPF_JEQ, SYS_chmod, USER_NOTIF),
		RETURN_IF(BPF_JEQ, SYS_fchmodat, USER_NOTIF),
		RETURN_IF(BPF_JEQ, SYS_fchownat, USER_NOTIF),
		RETURN_IF(BPF_JEQ, SYS_mkdir, USER_NOTIF),
		RETURN_IF(BPF_JEQ, SYS_mkdirat, USER_NOTIF),
		RETURN_IF(BPF_JEQ, SYS_rename, USER_NOTIF),
		RETURN_IF(BPF_JEQ, SYS_renameat2, USER_NOTIF),
		RETURN_IF(BPF_JEQ, SYS_symlinkat, USER_NOTIF),
		RETURN_IF(BPF_JEQ, SYS_unlinkat, USER_NOTIF),
		RETURN_UNLESS(BPF_JEQ, SYS_openat, ALLOW),
		LOAD(args[2]),
		RETURN_IF(BPF_JSET, O_WRONLY | O_RDWR | O_CREAT | O_TRUNC, USER_NOTIF),
		RETURN(ALLOW),
	};
	struct sock_fprog program = {.len = sizeof rules / sizeof rules[0], .filter = rules};
	int flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;

	// The kernel refuses an unprivileged filter until no_new_privs is set.
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return -1;
	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
}

// run_command is the child's main function. Until the exec, the child shares the
// supervisor's memory and descriptors, so the listener needs no handing over.
static int run_command(void *arg)
{
	char **argv = arg;

	listener = install_filter();
	if (listener < 0) {
		warn("seccomp");
		return FAILED;
	}
	execvp(argv[0], argv);
	warn("%s", argv[0]);
	return FAILED;
}

// exit_with_command handles SIGCHLD, so that the main loop need not poll for it.
static void exit_with_command(int signal_number)
{
	int status;

	(void)signal_number;
	if (waitpid(-1, &status, WNOHANG) > 0)
		_exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static void start_command(char **argv)
{
	static _Alignas(16) char stack[256 * 1024];
	int flags = CLONE_VM | CLONE_FILES | CLONE_VFORK | SIGCHLD;

	signal(SIGCHLD, exit_with_command);
	if (clone(run_command, stack + sizeof stack, flags, argv) < 0)
		err(FAILED, "clone");
}

// request_fast_wakeups asks for the shortest time slice, and to be woken on the
// caller's CPU. A kernel that has neither is slower for every supervisor.
static void request_fast_wakeups(void)
{
	// This is struct sched_attr, which only recent C libraries declare.
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime_ns, deadline_ns, period_ns;
	} attr = {.size = sizeof attr, .runtime_ns = 100 * 1000};

	syscall(SYS_sched_setattr, 0, &attr, 0);
	ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
}

static void set_caller(pid_t tid)
{
	char proc_path[32];

	if (tid == caller.tid)
		return;
	close(caller.pidfd);
	close(caller.proc_dir);
	snprintf(proc_path, sizeof proc_path, "/proc/%d", tid);
	caller.tid = tid;
	caller.pidfd = syscall(SYS_pidfd_open, tid, PIDFD_THREAD);
	caller.proc_dir = open(proc_path, O_PATH);
}

// read_path copies a path from the caller's memory. The read is split where the
// page ends, because the next page may not be mapped.
static void read_path(char *path, uint64_t address)
{
	size_t head = PAGE - address % PAGE;

	if (head > PATH_LIMIT)
		head = PATH_LIMIT;
	struct iovec local = {path, PATH_LIMIT};
	struct iovec remote[] = {{(void *)address, head}, {(void *)(address + head), PATH_LIMIT - head}};
	process_vm_readv(caller.tid, &local, 1, remote, 2, 0);
}

// open_start returns the directory at which the caller's path starts.
static int open_start(int callers_dirfd, const char *path)
{
	if (path[0] == '/')
		return AT_FDCWD;
	if (callers_dirfd == AT_FDCWD)
		return openat(caller.proc_dir, "cwd", O_PATH);
	return syscall(SYS_pidfd_getfd, caller.pidfd, callers_dirfd, 0);
}

// open_parent returns the directory that holds the path's last component, and
// points name at that component. If there is nothing to walk, it returns start.
static int open_parent(int start, char *path, char **name)
{
	struct open_how how = {.flags = O_PATH | O_DIRECTORY, .resolve = RESOLVE_NO_MAGICLINKS};
	char *slash = strrchr(path, '/');

	*name = path;
	if (slash == NULL || slash == path || slash[1] == '\0')
		return start;
	*slash = '\0';
	*name = slash + 1;
	return syscall(SYS_openat2, start, path, &how, sizeof how);
}

static bool creates(const struct seccomp_data *call)
{
	return call->nr == SYS_mkdirat || (call->nr == SYS_openat && (call->args[2] & O_CREAT));
}

// create performs a mkdirat or an openat. It returns what the call is to return,
// or a negative errno.
static int create(const struct seccomp_notif *request, int parent, const char *name)
{
	const __u64 *args = request->data.args;

	if (request->data.nr == SYS_mkdirat)
		return mkdirat(parent, name, args[2]) < 0 ? -errno : 0;

	int file = openat(parent, name, args[2] | O_NOFOLLOW, args[3]);
	if (file < 0)
		return -errno;
	struct seccomp_notif_addfd addfd = {.id = request->id, .srcfd = file, .newfd_flags = args[2] & O_CLOEXEC};
	int result = ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &addfd);
	if (result < 0)
		result = -errno;
	// This copy is closed before the reply, or the command could find its file busy.
	close(file);
	return result;
}

// still_waiting reports whether the call is still blocked. If it is not, the
// thread ID may have been reused, and the path may be another process's.
static bool still_waiting(const struct seccomp_notif *request)
{
	return ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &request->id) == 0;
}

// handle serves a call whose first arguments are a directory and a path.
static void handle(const struct seccomp_notif *request, struct seccomp_notif_resp *response)
{
	char path[PATH_LIMIT + 1] = "", *name;
	struct statx identity;

	set_caller(request->pid);
	read_path(path, request->data.args[1]);
	int start = open_start(request->data.args[0], path);
	int parent = open_parent(start, path, &name);

	// A real broker needs this to tell whether the name is one that it guards.
	statx(parent, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &identity);

	if (parent >= 0 && creates(&request->data) && still_waiting(request)) {
		int result = create(request, parent, name);
		response->flags = 0;
		if (result < 0)
			response->error = result;
		else
			response->val = result;
	}
	if (parent != start)
		close(parent);
	if (start >= 0)
		close(start);
}

int main(int argc, char **argv)
{
	if (argc < 3 || strcmp(argv[1], "broker") != 0)
		errx(FAILED, "usage: floor broker PROGRAM [ARG...]");
	// Without this feature the floor would skip most of its work, and look too fast.
	if (close(syscall(SYS_pidfd_open, getpid(), PIDFD_THREAD)) < 0)
		errx(FAILED, "pidfd_open lacks PIDFD_THREAD, which came with Linux 6.9");
	start_command(argv + 2);
	request_fast_wakeups();

	for (;;) {
		struct seccomp_notif request = {0};
		if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0) {
			sched_yield(); // The caller is dying, and it may need this CPU to finish.
			continue;
		}
		struct seccomp_notif_resp response = {.id = request.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
		switch (request.data.nr) {
		case SYS_fchmodat:
		case SYS_fchownat:
		case SYS_mkdirat:
		case SYS_openat:
		case SYS_unlinkat:
			handle(&request, &response);
			break;
		default: // The other calls are charged only for the round trip.
			break;
		}
		ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
	}
}
