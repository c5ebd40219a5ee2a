package main

import (
	"io/fs"
	"os"
)

// openUnlessNamedPipe opens or creates path for writing. Windows never waits to
// open a named pipe, but a write to one would wait for its server to read.
func openUnlessNamedPipe(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		_ = f.Close() // nothing was written
		return nil, errNamedPipe
	}
	return f, nil
}
