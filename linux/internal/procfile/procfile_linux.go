package procfile

import (
	"strconv"
	"syscall"

	"github.com/sandexec/sandexec/linux/internal/text"
)

// A File is the text of a task's status file, or one like it.
type File string

// Read reads path in one piece, into buf if it fits. It is on hot paths, where
// package os would make three times the calls. Its errors are bare.
func Read(path string, buf []byte) (File, error) {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer syscall.Close(fd)
	return ReadOpen(fd, buf)
}

// ReadOpen is [Read] for a file that is open. The kernel writes it anew for each call.
func ReadOpen(fd int, buf []byte) (File, error) {
	n, err := syscall.Pread(fd, buf, 0)
	for err == nil && n == len(buf) { // a user with many groups
		buf = make([]byte, max(4*len(buf), 4096))
		n, err = syscall.Pread(fd, buf, 0)
	}
	return File(buf[:max(n, 0)]), err
}

// Words returns what follows label on the line that starts with it, which must
// not be the first line.
func (f File) Words(label string) []string {
	_, rest, _ := text.Cut(string(f), "\n"+label)
	line, _, _ := text.Cut(rest, "\n")
	return text.Fields(line, " \t")
}

// Numbers returns the numbers on the line that starts with name and a colon.
func (f File) Numbers(name string, base int) (values []uint64) {
	for _, word := range f.Words(name + ":") {
		if value, err := strconv.ParseUint(word, base, 64); err == nil { // or it is a unit
			values = append(values, value)
		}
	}
	return values
}

// Last returns the last number on a line, or 0. Of ids, that is the one that files go by.
func (f File) Last(name string, base int) uint64 {
	values := f.Numbers(name, base)
	if values == nil {
		return 0
	}
	return values[len(values)-1]
}
