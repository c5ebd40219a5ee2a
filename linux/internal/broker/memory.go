//go:build linux && (amd64 || arm64)

package broker

import (
	"strconv"
	"syscall"

	"github.com/sandexec/sandexec/linux/internal/filecall"
	"github.com/sandexec/sandexec/linux/internal/notify"
	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/text"
)

// maxLent bounds the descriptors that lentMemories holds.
const maxLent = 64

// lentMemories holds the /proc/ID/mem files that the supervisor has lent, by thread.
//
// With no user namespace, the security module Yama lets only a command's ancestors read
// its memory, and the helper is its sibling. It checks when that file is opened.
type lentMemories map[int]int

// receiveMemory takes a call back from the supervisor, and serves it.
func (b *Files) receiveMemory() error {
	var r Referral
	memory, err := r.Receive(b.referrals)
	if err != nil {
		return err
	}
	if memory < 0 { // the kernel drops a descriptor that does not fit
		b.listener.Answer(r.ID, notify.Result(syscall.ENFILE))
		return nil
	}
	// This must be settled while the thread waits. Once answered, it may exec at any time.
	task := &b.finder.Task
	task.Reset(b.proc, int(r.Thread))
	if mayShareMemory(task) {
		defer sys.Close(memory)
	} else {
		b.memories.keep(task, memory)
	}
	b.servePath(&r.Call, memory)
	return nil
}

// keep takes over memory, for the later calls of task.
func (m *lentMemories) keep(task *filecall.Task, memory int) {
	m.forget(task)
	if *m == nil || len(*m) == maxLent {
		for _, fd := range *m {
			sys.Close(fd)
		}
		*m = lentMemories{}
	}
	(*m)[task.ID] = memory
}

// mayShareMemory reports whether the task's process may be a child of vfork that has yet to
// exec. A descriptor of /proc/ID/mem normally reads nothing after an exec. One that was opened
// for such a child would go on reading the parent's memory, so it must not be kept.
func mayShareMemory(task *filecall.Task) bool {
	const flagsField, forkedNoExec = 6, 0x40 // after the name; PF_FORKNOEXEC
	status, _ := task.Status()               // without it the next read fails too
	stat, err := task.ReadFile("task/" + strconv.FormatUint(status.Last("Tgid", 10), 10) + "/stat")
	rest := string(stat)
	for text.Contains(rest, ")") { // the name ends at the last one
		_, rest, _ = text.Cut(rest, ")")
	}
	fields := text.Fields(rest, " ")
	if err != nil || len(fields) <= flagsField {
		return true
	}
	flags, err := strconv.ParseUint(fields[flagsField], 10, 64)
	return err != nil || flags&forkedNoExec != 0
}

// of returns the memory of task, or -1.
func (m lentMemories) of(task *filecall.Task) int {
	memory, ok := m[task.ID]
	if !ok {
		return -1
	}
	// The id may have passed to another thread, whose file is another inode.
	var held syscall.Stat_t
	current, err := task.Stat("mem")
	if err != nil || syscall.Fstat(memory, &held) != nil || held.Ino != current.Ino {
		m.forget(task)
		return -1
	}
	return memory
}

func (m lentMemories) forget(task *filecall.Task) {
	if memory, ok := m[task.ID]; ok {
		sys.Close(memory)
		delete(m, task.ID)
	}
}
