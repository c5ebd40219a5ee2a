//go:build linux && (amd64 || arm64)

package supervisor

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/sandexec/sandexec/linux/internal/broker"
	"github.com/sandexec/sandexec/linux/internal/filecall"
	"github.com/sandexec/sandexec/linux/internal/notify"
)

// A call is one that the supervisor has to answer.
type call struct {
	*broker.Referral
	// refused is the error with which the filter refuses the call, if it does. So is
	// withheld, but for a refusal that the supervisor may ease.
	refused, withheld unix.Errno
	// answer starts as the one to give without looking at the call.
	answer notify.Answer
	// delegated says that the helper will answer.
	delegated bool
}

// blindAnswer returns the answer to a call that cannot be looked at.
func (c *call) blindAnswer() notify.Answer {
	switch {
	case c.refused != 0:
		return notify.Result(c.refused)
	case c.Decided:
		return c.Answer
	case c.withheld != 0:
		return notify.Result(c.withheld)
	case c.WantsMemory && c.Number == unix.SYS_BIND:
		return notify.Result(unix.EACCES) // the broker could not check its path, and Landlock allows any
	}
	return notify.Continue
}

// A judge looks at a call, records its denials, and may change its answer.
type judge interface {
	judge(c *call, record recorder)
	close()
}

// A recorder takes what the sandbox will refuse of a call that is still waiting.
type recorder func([]finding, error)

// sandboxJudge is the judge of a real sandbox.
type sandboxJudge struct {
	*witness
	sockets  *socketBroker
	listener notify.Listener
}

func newJudge(c *Config, fds Descriptors) *sandboxJudge {
	in := newInspector()
	return &sandboxJudge{&witness{Config: c, inspector: in}, newSocketBroker(c, in, fds), notify.Listener(fds.Listener)}
}

func (j *sandboxJudge) close() {
	j.sockets.servers.close()
	j.inspector.close()
}

func (j *sandboxJudge) judge(c *call, record recorder) {
	if target, aimed := targetOf(&c.Call); aimed && c.refused == 0 {
		c.refused = j.vet(target, c.withheld)
		if c.answer = notify.Result(c.refused); c.refused == 0 {
			c.answer = notify.Continue
		}
		if c.refused != unix.EPERM {
			return
		}
	}
	switch file := filecall.Decode(&c.Call); {
	case c.refused != 0, c.Forbidden:
		record(j.judgeRefused(&c.Call), nil)
	case file.Op != 0:
		record(j.judgeFileCall(c, &file))
	case c.Number == unix.SYS_LISTEN:
		j.sockets.noteServer(&c.Call)
	default:
		// The witness comes first, since the thread moves on once the helper has made the call.
		if j.Witness {
			record(j.judgeAddress(&c.Call))
		}
		if j.sockets.takes(&c.Call) {
			err := j.sockets.delegate(&c.Call)
			c.answer, c.delegated = notify.Result(err), err == nil
		}
	}
}

func (j *sandboxJudge) judgeFileCall(c *call, file *filecall.Call) ([]finding, error) {
	if err := j.turnTo(thread(c.Thread)); err != nil {
		return nil, err
	}
	if err := j.Task.ReadOpenHow(file); err != nil {
		return nil, err
	}
	name, err := j.Task.ReadName(file.At)
	if err != nil {
		return nil, err
	}
	name.Resolve = file.Resolve
	if c.answer == notify.Continue {
		if answer, ok := j.openThreadName(j.listener, &c.Call, file, name); ok {
			c.answer = answer
			return nil, nil
		}
	}
	if !j.Witness {
		return nil, nil
	}
	j.shortage = nil
	findings, err := j.judgeFiles(file, name)
	return findings, cmp.Or(err, j.shortage)
}
