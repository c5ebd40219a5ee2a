package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandexec/sandexec/denial"
	"github.com/sandexec/sandexec/launch"
	"github.com/sandexec/sandexec/profile"
	"github.com/sandexec/sandexec/sandexec"
	"github.com/sandexec/sandexec/windows"
)

// summarize tells the user what cmd was denied, given the error of its Wait.
func summarize(cmd *sandexec.Cmd, err error) {
	const most = 10
	var list []denial.Denial
	if denied, ok := errors.AsType[*denial.Error](err); ok {
		list = slices.Clone(denied.Denials)
	}
	for _, d := range cmd.Denials() {
		if d.Evidence != denial.Suspected && !d.Incidental && !slices.Contains(list, d) {
			list = append(list, d)
		}
	}
	shown := list[:min(len(list), most)]
	var flags []string
	for _, d := range shown {
		warn("denied: %v", d)
		if flag := d.Grant.String(); flag != "" && !d.Grant.Sensitive && !slices.Contains(flags, flag) {
			flags = append(flags, flag)
		}
	}
	if more := len(list) - len(shown); more > 0 {
		warn("and %d more; --report lists them", more)
	}
	if dropped := cmd.Report().Dropped; dropped > 0 {
		warn("and %d attempts that were not kept", dropped)
	}
	if flags != nil {
		warn("if you trust that, add: %s", strings.Join(flags, " "))
	}
	if broken, ok := errors.AsType[*windows.TokenError](err); ok {
		warn("%s; %s", broken.Cause, broken.Remedy)
	}
	if why := cmd.Report().WitnessFailure; err != nil && why != "" {
		warn("denials are unknown, but for those that stderr shows: the witness failed: %s", why)
	}
}

// A reportFile is opened before the command starts: afterwards its path leads
// wherever the command has made it lead. A nil reportFile takes nothing.
type reportFile struct{ *os.File }

var errNamedPipe = errors.New("a named pipe, which could make sandexec wait forever for a reader")

func openReport(path string, p profile.Profile) (*reportFile, error) {
	if path == "" {
		return nil, nil
	}
	if err := checkLinks(path, p); err != nil {
		return nil, fmt.Errorf("--report: %w", err)
	}
	f, err := openUnlessNamedPipe(path)
	if errors.Is(err, errNamedPipe) {
		return nil, fmt.Errorf("--report: %q is %w; name a regular file, or an open descriptor such as /dev/stdout", path, err)
	}
	if err != nil {
		return nil, fmt.Errorf("--report: %w; name a file in a writable directory", err)
	}
	return &reportFile{f}, nil
}

// checkLinks refuses a path that leads out of p's writable paths through a link
// that an earlier command could have planted. We are not confined.
func checkLinks(path string, p profile.Profile) error {
	if filepath.IsLocal(path) {
		path = "./" + path // or a profile would expand a leading ~
	}
	way, err := profile.ReadOnly().Read(path).Resolve(context.Background())
	if err != nil || len(way.Links()) == 0 {
		return err
	}
	resolved, err := p.Resolve(context.Background())
	if err != nil {
		return err
	}
	for _, link := range way.Links() {
		if resolved.AllowsReal(profile.OpRemove, link.Path) && !resolved.Check(profile.OpWrite, link.Path).Allowed {
			return fmt.Errorf("a command could have planted the link %q; remove it, or name its target", link.Path)
		}
	}
	return nil
}

// write reports on cmd, which has finished or has failed to start with startErr.
func (f *reportFile) write(cmd *sandexec.Cmd, startErr error) error {
	if f == nil {
		return nil
	}
	report := struct {
		launch.Report
		Denials []denial.Denial `json:"denials"`
		Error   string          `json:"error,omitempty"`
	}{Report: cmd.Report(), Denials: append([]denial.Denial{}, cmd.Denials()...)}
	report.Witnessed = append([]denial.Op{}, report.Witnessed...)
	if startErr != nil {
		report.Error = startErr.Error()
	}

	opened, err := f.Stat()
	if err == nil && opened.Mode().IsRegular() && !sameFile(f.File, os.Stdout) && !sameFile(f.File, os.Stderr) {
		err = f.Truncate(0)
	} else if err == nil {
		_, _ = f.Seek(0, io.SeekEnd) // a pipe has no end
	}
	if err == nil {
		encoder := json.NewEncoder(f)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(report)
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return fmt.Errorf("--report: %w", err)
	}
	if named, err := os.Stat(f.Name()); err != nil || !os.SameFile(opened, named) {
		return fmt.Errorf("--report: the command removed or replaced %q; name a file where it cannot write", f.Name())
	}
	return nil
}
