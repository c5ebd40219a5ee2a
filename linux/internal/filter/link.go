package filter

import "encoding/binary"

// Operations of classic BPF.
const (
	load, jump, jumpIfEqual, jumpIfAbove, ret = 0x20, 0x05, 0x15, 0x25, 0x06

	instructionSize = 8

	numberOffset, argumentsOffset = 0, 16 // in seccomp_data
)

// A filter's answers.
const (
	allow, notify, refuse = 0x7fff0000, 0x7fc00000, 0x00050000
	enosys                = refuse | 38

	actionMask = 0xffff0000
)

// Join returns a program that asks each of programs about the calls that those before it
// allow. Filters can be stacked instead, but only one in a stack can have a listener.
func Join(programs ...string) (joined string) {
	for _, next := range programs {
		if next == "" {
			continue
		}
		joined = rewriteAnswers(joined, func(answer uint32, following int) (uint16, uint32) {
			if answer == allow {
				return jump, uint32(following)
			}
			return ret, answer
		}) + next
	}
	return joined
}

// Notifying returns program with a notification in place of each error but
// ENOSYS, which denies nothing: it sends a program to another call.
func Notifying(program string) string {
	return rewriteAnswers(program, func(answer uint32, _ int) (uint16, uint32) {
		if answer&actionMask == refuse && answer != enosys {
			answer = notify
		}
		return ret, answer
	})
}

// Exempting returns program with an exception to its notifications: a call passes if its
// sixth argument is cookie. The thread that answers them is itself under the filter.
func Exempting(program string, cookie uint64) string {
	var check assembler
	check.allowCookie(5, cookie)
	check.add(ret, 0, notify)
	return rewriteAnswers(program, func(answer uint32, following int) (uint16, uint32) {
		if answer == notify {
			return jump, uint32(following)
		}
		return ret, answer
	}) + string(check)
}

// An assembler is a program that is being written.
type assembler []byte

// add appends an instruction. A jump skips orSkip instructions if its test fails.
func (a *assembler) add(op uint16, orSkip uint8, k uint32) {
	*a = append(binary.LittleEndian.AppendUint16(*a, op), 0, orSkip)
	*a = binary.LittleEndian.AppendUint32(*a, k)
}

// allowCookie appends five instructions, which allow a call if its argument index is cookie.
func (a *assembler) allowCookie(index uint32, cookie uint64) {
	a.add(load, 0, argumentsOffset+8*index)
	a.add(jumpIfEqual, 3, uint32(cookie))
	a.add(load, 0, argumentsOffset+8*index+4)
	a.add(jumpIfEqual, 1, uint32(cookie>>32))
	a.add(ret, 0, allow)
}

// rewriteAnswers tells rewrite how many instructions follow each answer.
func rewriteAnswers(program string, rewrite func(answer uint32, following int) (op uint16, k uint32)) string {
	code := []byte(program)
	for rest := code; len(rest) > 0; rest = rest[instructionSize:] {
		if binary.LittleEndian.Uint16(rest) == ret {
			op, k := rewrite(binary.LittleEndian.Uint32(rest[4:]), len(rest)/instructionSize-1)
			binary.LittleEndian.PutUint16(rest, op)
			binary.LittleEndian.PutUint32(rest[4:], k)
		}
	}
	return string(code)
}
