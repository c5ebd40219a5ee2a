//go:build linux && (amd64 || arm64)

package broker

import (
	"path"
	"slices"
	"syscall"
	"unsafe"

	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

// A verdict is what the policy says of a real path.
type verdict struct {
	readable, writable bool
	removable          bool // it may also be removed, renamed or replaced
	writer             wire.Writer
}

// A policy gives the verdicts of a [wire.Policy]. It has a node for each path that
// the policy names, and for each directory above one.
type policy struct {
	root  node
	folds map[rune]rune
}

type node struct {
	children map[string]*node
	rule     *wire.Rule
	region   *wire.Region
	pinned   bool
	// foldedPins has the names of the pinned children, with their case folded.
	foldedPins map[string]bool
}

func newPolicy(w *wire.Policy) *policy {
	p := &policy{folds: map[rune]rune{}}
	for _, f := range w.Folds {
		p.folds[rune(f.From)] = rune(f.To)
	}
	for i := range w.Rules {
		p.add(w.Rules[i].Path).rule = &w.Rules[i]
	}
	for i := range w.Regions {
		p.add(w.Regions[i].Path).region = &w.Regions[i]
	}
	for _, pin := range w.Pins {
		p.add(pin).pinned = true
		parent := p.add(path.Dir(pin))
		if parent.foldedPins == nil {
			parent.foldedPins = map[string]bool{}
		}
		parent.foldedPins[p.fold(path.Base(pin))] = true
	}
	return p
}

func (p *policy) add(name string) *node {
	if name == "/" {
		return &p.root
	}
	parent, base := p.add(path.Dir(name)), path.Base(name)
	if parent.children == nil {
		parent.children = map[string]*node{}
	}
	if parent.children[base] == nil {
		parent.children[base] = new(node)
	}
	return parent.children[base]
}

// judge takes a clean, absolute path.
func (p *policy) judge(name string) (v verdict) {
	n := &p.root
	for start := 1; ; {
		if n.rule != nil {
			v.readable, v.writable = n.rule.Readable, n.rule.Writable
		}
		if n.region != nil {
			v.writer = n.region.Writer
		}
		if start >= len(name) {
			v.removable = v.writable && n.rule == nil && !n.pinned
			return v
		}
		end := start
		for end < len(name) && name[end] != '/' {
			end++
		}
		next := n.children[name[start:end]]
		// In a directory that a Mac shares with a container, .GIT is .git.
		if (next == nil || !next.pinned) && n.foldedPins != nil && n.foldedPins[p.fold(name[start:end])] && !heedsCase(name[:start]) {
			return verdict{writer: v.writer}
		}
		if next == nil {
			v.removable = v.writable
			return v
		}
		n, start = next, end+1
	}
}

func (p *policy) fold(name string) string {
	letters := []rune(name)
	for i, letter := range letters {
		if folded, ok := p.folds[letter]; ok {
			letters[i] = folded
		}
	}
	return string(letters)
}

// caseSensitive are the file systems that tell cases apart, unless a directory says
// otherwise: Btrfs, ext4, F2FS, overlayfs, tmpfs and XFS.
var caseSensitive = []int64{0x9123683e, 0xef53, 0xf2f52010, 0x794c7630, 0x01021994, 0x58465342}

// heedsCase reports whether dir surely tells names apart by their case. A test replaces it.
var heedsCase = func(dir string) bool {
	const getFlags, casefold = 0x80086601, 0x40000000 // FS_IOC_GETFLAGS and FS_CASEFOLD_FL
	fd, err := sys.Open(sys.AtFDCWD, dir, sys.OpenHow{Flags: syscall.O_RDONLY | syscall.O_DIRECTORY, Resolve: sys.ResolveNoSymlinks})
	if err != nil {
		return false
	}
	defer sys.Close(fd)
	var flags uint32
	_, _ = sys.Call(syscall.SYS_IOCTL, uintptr(fd), getFlags, uintptr(unsafe.Pointer(&flags)), 0, 0) // some have no flags
	var fs syscall.Statfs_t
	return syscall.Fstatfs(fd, &fs) == nil && slices.Contains(caseSensitive, fs.Type) && flags&casefold == 0
}
