#include "textflag.h"

#define SYS_clone      56
#define SYS_exit_group 231

// func clone(flags, stack uintptr, cookie uint64, t task) int
TEXT ·clone(SB), NOSPLIT, $0-40
	MOVQ flags+0(FP), DI
	MOVQ stack+8(FP), SI
	XORL DX, DX
	XORL R10, R10
	XORL R8, R8
	MOVQ cookie+16(FP), R9
	MOVQ t+24(FP), R12
	MOVL $SYS_clone, AX
	SYSCALL
	TESTQ AX, AX
	JEQ  child
	MOVQ AX, ret+32(FP)
	RET

child:
	MOVQ R12, DX
	MOVQ (DX), AX
	CALL AX
	MOVL $127, DI
	MOVL $SYS_exit_group, AX
	SYSCALL
	UNDEF

// func trap(number, a, b, c, d uintptr) int
TEXT ·trap(SB), NOSPLIT, $0-48
	MOVQ number+0(FP), AX
	MOVQ a+8(FP), DI
	MOVQ b+16(FP), SI
	MOVQ c+24(FP), DX
	MOVQ d+32(FP), R10
	XORL R8, R8
	XORL R9, R9
	SYSCALL
	MOVQ AX, ret+40(FP)
	RET

// func trapWithCookie(number, a, b, c, cookie uintptr) int
TEXT ·trapWithCookie(SB), NOSPLIT, $0-48
	MOVQ number+0(FP), AX
	MOVQ a+8(FP), DI
	MOVQ b+16(FP), SI
	MOVQ c+24(FP), DX
	XORL R10, R10
	XORL R8, R8
	MOVQ cookie+32(FP), R9
	SYSCALL
	MOVQ AX, ret+40(FP)
	RET
