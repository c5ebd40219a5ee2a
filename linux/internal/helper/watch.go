//go:build linux && (amd64 || arm64)

package helper

import (
	"syscall"
	"unsafe"

	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

// An identity tells one file on one mount from every other. It is zero for a
// path that leads nowhere.
type identity struct{ mount, inode uint64 }

type statx struct {
	_     [32]byte
	inode uint64
	_     [104]byte
	mount uint64
	_     [104]byte
}

func identify(path string) (identity, error) {
	var st statx
	dir := sys.AtFDCWD
	_, _, errno := syscall.Syscall6(sysStatx, uintptr(dir), uintptr(unsafe.Pointer(cstring(path))),
		sys.AtSymlinkNofollow|atNoAutomount, statxIno|statxMountID, uintptr(unsafe.Pointer(&st)), 0)
	switch errno {
	case 0:
		return identity{st.mount, st.inode}, nil
	case syscall.ENOENT, syscall.ENOTDIR, syscall.EACCES, syscall.ELOOP:
		return identity{}, nil
	}
	return identity{}, errno
}

// watch notes what the watched paths name now.
func (s *sandbox) watch() error {
	for _, path := range s.Tree.Watched {
		id, err := identify(path)
		if err != nil {
			return fail("examine", path, err)
		}
		s.watched = append(s.watched, id)
	}
	return nil
}

// verify fails if the tree no longer enforces the profile. When the host removes
// or replaces a mount point, the kernel drops our mount without a word.
func (s *sandbox) verify() error {
	for i, want := range s.watched {
		if err := expect(s.Tree.Watched[i], want); err != nil {
			return err
		}
	}
	for _, path := range s.Tree.Absent {
		if err := expect(path, identity{}); err != nil {
			return err
		}
	}
	return nil
}

func expect(path string, want identity) error {
	got, err := identify(path)
	if err == nil && got != want {
		return fail(wire.StepVerify, path, syscall.ESTALE)
	}
	return fail("examine", path, err)
}
