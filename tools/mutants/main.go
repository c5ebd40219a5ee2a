// Mutants shows that each security claim of the manual has a test on Linux that fails
// when its guard is removed, and so has each rule that keeps file calls as they are with no
// sandbox. It builds with overlays, so the tree is never edited.
//
// Run it from the module's root, as root, with libseccomp and Landlock ABI 9:
//
//	go run ./tools/mutants [-check] [-v] [regexp of claims]
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A row is a claim, the test that must fail, and the edits that remove the guard.
type row struct {
	claim string
	host  host
	test  string // "directory TestName", perhaps with "/subtest"
	edits []edit
}

// A host is an engine. If old is set, it is told that Landlock has ABI 2.
type host struct {
	engine string
	old    bool
}

// An edit replaces a text that its file must hold exactly once.
type edit struct{ file, from, to string }

var (
	checkOnly = flag.Bool("check", false, "only see that every text and test is still there")
	verbose   = flag.Bool("v", false, "print how each test fails")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	chosen, err := regexp.Compile(flag.Arg(0))
	if err != nil {
		log.Fatal(err)
	}
	var rows, bad int
	for _, r := range table {
		if !chosen.MatchString(r.claim) {
			continue
		}
		rows++
		err := r.check()
		if err == nil && !*checkOnly {
			err = r.try()
		}
		if err != nil {
			bad++
			fmt.Printf("BAD     %-8s  %s: %v\n", r.host.engine, r.claim, err)
		} else if !*checkOnly {
			fmt.Printf("caught  %-8s  %s\n", r.host.engine, r.claim)
		}
	}
	fmt.Printf("%d rows, %d bad\n", rows, bad)
	if bad > 0 || rows == 0 {
		os.Exit(1)
	}
}

// given returns the edits that stand in for the row's host.
func (r row) given() []edit {
	if r.host.old {
		return []edit{oldKernel}
	}
	return nil
}

func (r row) check() error {
	if _, err := apply(slices.Concat(r.given(), r.edits)); err != nil {
		return err
	}
	dir, test, _ := strings.Cut(r.test, " ")
	test, _, _ = strings.Cut(test, "/")
	files, _ := filepath.Glob(dir + "/*_test.go")
	for _, file := range files {
		if text, _ := os.ReadFile(file); strings.Contains(string(text), "\nfunc "+test+"(") {
			return nil
		}
	}
	return fmt.Errorf("%s has no %s", dir, test)
}

// sound holds the tests that have passed with every guard in place.
var sound = map[string]bool{}

func (r row) try() error {
	if key := fmt.Sprint(r.host, r.test); !sound[key] {
		out, err := r.run(r.given())
		if sound[key] = err == nil && r.ended("PASS", out); !sound[key] {
			return fmt.Errorf("the test does not pass as it is\n%s", out)
		}
	}
	out, err := r.run(slices.Concat(r.given(), r.edits))
	switch {
	case err == nil:
		return errors.New("the test still passes")
	case !r.ended("FAIL", out):
		return fmt.Errorf("the mutant did not build, or its test did not end: %w\n%s", err, out)
	case *verbose:
		fmt.Print(out)
	}
	return nil
}

func (r row) ended(verdict, out string) bool {
	_, test, _ := strings.Cut(r.test, " ")
	return strings.Contains(out, "--- "+verdict+": "+test+" (")
}

// run runs the row's test, and no other, with edits.
func (r row) run(edits []edit) (output string, err error) {
	temp, err := os.MkdirTemp("", "mutant")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(temp)
	texts, err := apply(edits)
	if err != nil {
		return "", err
	}
	if texts[filterTable]+texts[filterCompiler] != "" {
		if out, err := compileFilters(temp, texts); err != nil {
			return out, err
		}
	}
	dir, test, _ := strings.Cut(r.test, " ")
	// The go command would otherwise vet the mutant, which has dead code.
	return r.host.goWith(temp, texts, "test", "-vet=off", "-count=1", "-short", "-timeout=1m", "-v",
		"-run=^"+strings.ReplaceAll(test, "/", "$/^")+"$", "./"+dir)
}

// apply returns the edited text of each file.
func apply(edits []edit) (map[string]string, error) {
	texts := map[string]string{}
	for _, e := range edits {
		if texts[e.file] == "" {
			text, err := os.ReadFile(e.file)
			if err != nil {
				return nil, err
			}
			texts[e.file] = string(text)
		}
		if n := strings.Count(texts[e.file], e.from); n != 1 {
			return nil, fmt.Errorf("%s holds %q %d times", e.file, e.from, n)
		}
		texts[e.file] = strings.Replace(texts[e.file], e.from, e.to, 1)
	}
	return texts, nil
}

// compileFilters adds to texts the programs that go generate would make of them.
func compileFilters(temp string, texts map[string]string) (output string, err error) {
	gen, programs := exec.Command(filepath.Join(temp, "gen")), filepath.Join(temp, "bpf")
	if out, err := (host{}).goWith(temp, texts, "build", "-tags=libseccomp", "-o", gen.Path, "./"+filters+"gen"); err != nil {
		return out, err
	}
	gen.Dir, gen.Stderr = temp, os.Stderr
	if err := errors.Join(os.Mkdir(programs, 0o700), gen.Run()); err != nil {
		return "", err
	}
	entries, err := os.ReadDir(programs)
	for _, e := range entries {
		program, readErr := os.ReadFile(filepath.Join(programs, e.Name()))
		texts[filters+"bpf/"+e.Name()], err = string(program), errors.Join(err, readErr)
	}
	return "", err
}

// goWith runs the go command with texts in the place of their files.
func (h host) goWith(temp string, texts map[string]string, args ...string) (output string, err error) {
	replace := map[string]string{}
	for file, text := range texts {
		path, absErr := filepath.Abs(file)
		replace[path] = filepath.Join(temp, strings.ReplaceAll(file, "/", "-"))
		err = errors.Join(err, absErr, os.WriteFile(replace[path], []byte(text), 0o600))
	}
	overlay := filepath.Join(temp, "overlay.json")
	spec, specErr := json.Marshal(map[string]any{"Replace": replace})
	if err := errors.Join(err, specErr, os.WriteFile(overlay, spec, 0o600)); err != nil {
		return "", err
	}
	cmd := exec.Command("go", args...)
	// As a variable, it also reaches the programs that a test builds.
	cmd.Env = append(os.Environ(), "GOFLAGS="+os.Getenv("GOFLAGS")+" -overlay="+overlay, "SANDEXEC_TEST_ENGINE="+h.engine)
	out, err := cmd.CombinedOutput()
	return string(out), err
}
