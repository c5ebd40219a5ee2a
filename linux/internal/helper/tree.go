//go:build linux && (amd64 || arm64)

package helper

import (
	"syscall"

	"github.com/sandexec/sandexec/linux/internal/sys"
	"github.com/sandexec/sandexec/linux/internal/wire"
)

// stage is a directory that every host has and no mount takes as its source.
// The scratch file system lies on it while the tree is built, and in the new
// tree the decoys hide there, under whatever the plan mounts on it.
const stage = "/proc"

// A builder holds the mounts that a tree is made from.
type builder struct {
	scratch, root int
	// Init mounts its /proc on the stage, after the first of these and before the second.
	staged, procMounted chan struct{}
}

// build puts t together and makes it the root. The host's tree is not
// changed meanwhile, so each source still has the host's own attributes.
// On failure the helper exits, so nothing is undone.
func (b *builder) build(t *wire.Tree, scratch []int) (err error) {
	if b.scratch, err = makeScratch(t.Nodes, scratch); err != nil {
		return fail("make the scratch file system", "", err)
	}
	defer sys.Close(b.scratch)
	close(b.staged)

	if b.root, err = b.open(t.Mounts[0]); err == nil {
		err = attachTree(b.root, b.scratch, wire.NewRoot, 0)
	}
	if err != nil {
		return fail(wire.StepMount, "/", err)
	}
	defer sys.Close(b.root)
	for _, d := range t.Decoys {
		if err := b.decoy(d); err != nil {
			return fail(wire.StepMount, d.Dir, err)
		}
	}
	for _, m := range t.Mounts[1:] {
		if err := b.mount(m, b.root, m.Path[1:], 0); err != nil {
			return fail(wire.StepMount, m.Path, err)
		}
	}
	<-b.procMounted // even if the tree has none, init needs the old root
	return fail("change the root", "", pivot(b.root))
}

func makeScratch(nodes []wire.Node, given []int) (fd int, err error) {
	if len(given) > 0 {
		fd = given[0]
	} else if fd, err = newFilesystem("tmpfs", "mode", "700"); err != nil {
		return -1, err
	}
	for _, n := range nodes {
		switch {
		case n.Target != "":
			err = symlinkat(n.Target, fd, n.Path)
		case !n.Dir:
			err = writeFile(fd, n.Path, syscall.O_CREAT, n.Mode, n.Content)
		default:
			// Commands must not inherit the group that keeps the masks shut.
			if err = syscall.Mkdirat(fd, n.Path, n.Mode); err == nil && n.Mode&syscall.S_ISVTX != 0 {
				err = syscall.Fchmodat(fd, n.Path, n.Mode, 0)
			}
		}
		if err != nil {
			return -1, err
		}
	}
	// Before Linux 6.15 only an attached mount can be cloned.
	return fd, attachTree(fd, sys.AtFDCWD, stage, 0)
}

// open returns the source of m, detached and with its final attributes.
func (b *builder) open(m wire.Mount) (tree int, err error) {
	switch m.Source {
	case wire.FromHost:
		tree, err = cloneTree(sys.AtFDCWD, m.Path)
	case wire.FromScratch:
		tree, err = cloneTree(b.scratch, m.Node)
	case wire.FromProc:
		<-b.procMounted
		tree, err = cloneTree(sys.AtFDCWD, stage)
	case wire.FromDevpts:
		tree, err = newFilesystem("devpts", "ptmxmode", "666")
	}
	if err != nil {
		return -1, err
	}
	attributes := uint64(mountNoSuid)
	if !m.Writable {
		attributes |= mountReadOnly
	}
	if !m.Devices {
		attributes |= mountNoDev
	}
	return tree, restrictTree(tree, attributes)
}

func (b *builder) mount(m wire.Mount, dir int, path string, flags uint64) error {
	tree, err := b.open(m)
	if err != nil {
		return err
	}
	defer sys.Close(tree)
	return attachTree(tree, dir, path, flags)
}

func (b *builder) decoy(d wire.Decoy) error {
	tree, err := b.open(wire.Mount{Path: d.Dir})
	if err != nil {
		return err
	}
	defer sys.Close(tree)
	if err := attachTree(tree, b.root, stage[1:], 0); err != nil {
		return err
	}
	for _, pin := range d.Pins {
		mask := wire.Mount{Source: wire.FromScratch, Node: wire.MaskFile}
		if pin.Dir {
			mask.Node = wire.MaskDir
		}
		if err := b.mount(mask, tree, pin.Path, syscall.O_NOFOLLOW); err != nil {
			return fail(wire.StepMount, d.Dir+"/"+pin.Path, err)
		}
	}
	return nil
}

// pivot stacks the old root on the new one and detaches it: see pivot_root(2).
func pivot(root int) error {
	if err := syscall.Fchdir(root); err != nil {
		return err
	}
	if err := syscall.PivotRoot(".", "."); err != nil {
		return err
	}
	return syscall.Unmount(".", syscall.MNT_DETACH)
}
