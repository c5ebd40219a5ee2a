//go:build linux && (amd64 || arm64)

package linux_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandexec/sandexec/internal/testbed"
	"github.com/sandexec/sandexec/linux"
)

// threeMonkeys runs a monkey in each of three subtrees at once, with seeds of
// their own. Each talks to the test over its own pair of pipes.
const threeMonkeys = `
seed=$1 extras=$2 top=$3
shift 3
"$@" "$seed" "$extras" "$top/0/root" <&3 >&4 &
first=$!
"$@" "1$seed" "$extras" "$top/1/root" <&5 >&6 &
second=$!
"$@" "2$seed" "$extras" "$top/2/root" <&7 >&8 && wait $first && wait $second
`

const oneMonkey = `
seed=$1 extras=$2 top=$3
shift 3
exec "$@" "$seed" "$extras" "$top/0/root" <&3 >&4
`

// runMonkeys runs one command of monkeys in w, and returns the lines that
// each printed. It then moves their trees away, so that the next run starts
// with none.
func runMonkeys(t *testing.T, w *workspace, seed int, extras []string) [][]string {
	script, transcripts := oneMonkey, make([][]string, 1)
	if slices.Contains(extras, "processes") {
		script, transcripts = threeMonkeys, make([][]string, 3)
	}
	args := []string{"-c", script, "sh", strconv.Itoa(seed), strings.Join(extras, ","), string(w.Tree), testbed.Self()}
	cmd := w.command(t, "/bin/sh", append(args, testbed.Argv("random-ops")...)...)
	var listeners sync.WaitGroup
	for i := range transcripts {
		root := fmt.Sprint(i, "/", monkeyRoot, "/")
		w.Add(t, root)
		monkeyIn, answers, err := os.Pipe()
		must(t, err)
		lines, monkeyOut, err := os.Pipe()
		must(t, err)
		cmd.ExtraFiles = append(cmd.ExtraFiles, monkeyIn, monkeyOut)
		listeners.Go(func() {
			defer lines.Close()
			defer answers.Close()
			transcripts[i] = listenToMonkey(w.Path(root), lines, answers)
		})
	}
	out, err := cmd.CombinedOutput()
	for _, file := range cmd.ExtraFiles {
		file.Close()
	}
	if err != nil {
		t.Fatalf("seed %d: %v\n%s", seed, err, out)
	}
	listeners.Wait()
	attic := testbed.NewTree(t)
	for i := range transcripts {
		must(t, os.Rename(w.Path(strconv.Itoa(i)), attic.Path(strconv.Itoa(i))))
	}
	return transcripts
}

// listenToMonkey returns the lines that a monkey prints, with $ROOT for its root.
// Meanwhile it makes the changes that the monkey asks for.
func listenToMonkey(root string, lines io.Reader, answers io.Writer) (transcript []string) {
	for scanner := bufio.NewScanner(lines); scanner.Scan(); {
		transcript = append(transcript, strings.ReplaceAll(scanner.Text(), root, "$ROOT"))
		var kind, from, to string
		if _, err := fmt.Sscanf(scanner.Text()+"\n", hostRequest, &kind, &from, &to); err == nil {
			errno, _ := errors.AsType[unix.Errno](changeAsHost(root, kind, from, to))
			fmt.Fprintln(answers, int(errno))
		}
	}
	return transcript
}

// compareLines reports the first line that differs, since the rest follow from it.
func compareLines(t *testing.T, what string, got, want []string) {
	t.Helper()
	got, want = slices.Concat(got, []string{"the end"}), slices.Concat(want, []string{"the end"})
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Errorf("%s, line %d\n got %s\nwant %s", what, i, got[i], want[i])
			return
		}
	}
}

// compareWithKernel runs each seed once with no sandbox, and then on each engine.
// The control runs it with no sandbox again, to show that the results repeat.
func compareWithKernel(t *testing.T, seeds int, extras ...string) {
	if testing.Short() {
		seeds = max(seeds/6, 1)
	}
	kernel := newWorkspace(t, linux.Backend{})
	kernel.confined = false
	want := make([][][]string, seeds)
	var calls, worked int
	for seed := range want {
		want[seed] = runMonkeys(t, kernel, seed, extras)
		for _, transcript := range want[seed] {
			calls += opsPerSeed
			worked += strings.Count(strings.Join(transcript, "\n"), "<nil>\n")
		}
	}
	t.Logf("%d calls, of which %d worked", calls, worked)
	if worked < calls/6 {
		t.Error("too few worked to prove anything")
	}

	inEachWorkspace(t, func(t *testing.T, w *workspace) {
		// Every other seed has its workspace inside the temp directory, which is writable too.
		inTemp := *w
		inTemp.Tree = testbed.Tree(w.temp.Path("ws"))
		for seed := range want {
			if !w.confined && seed == 2 {
				break
			}
			for i, got := range runMonkeys(t, []*workspace{w, &inTemp}[seed%2], seed, extras) {
				compareLines(t, fmt.Sprintf("seed %d, process %d", seed, i), got, want[seed][i])
			}
		}
	})
}

func TestBrokerIsAsTheKernel(t *testing.T) {
	t.Run("plain", func(t *testing.T) { compareWithKernel(t, 24) })
	for _, extra := range monkeyExtras {
		t.Run(extra, func(t *testing.T) { compareWithKernel(t, 2, extra) })
	}
	t.Run("everything", func(t *testing.T) { compareWithKernel(t, 3, monkeyExtras...) })
}
