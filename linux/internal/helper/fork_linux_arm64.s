#include "textflag.h"

#define SYS_clone      220
#define SYS_exit_group 94

// func clone(flags, stack uintptr, cookie uint64, t task) int
TEXT ·clone(SB), NOSPLIT, $0-40
	MOVD flags+0(FP), R0
	MOVD stack+8(FP), R1
	MOVD ZR, R2
	MOVD ZR, R3
	MOVD ZR, R4
	MOVD cookie+16(FP), R5
	MOVD t+24(FP), R26
	MOVD $SYS_clone, R8
	SVC
	CBZ  R0, child
	MOVD R0, ret+32(FP)
	RET

child:
	MOVD (R26), R0
	CALL (R0)
	MOVD $127, R0
	MOVD $SYS_exit_group, R8
	SVC
	UNDEF

// func trap(number, a, b, c, d uintptr) int
TEXT ·trap(SB), NOSPLIT, $0-48
	MOVD number+0(FP), R8
	MOVD a+8(FP), R0
	MOVD b+16(FP), R1
	MOVD c+24(FP), R2
	MOVD d+32(FP), R3
	MOVD ZR, R4
	MOVD ZR, R5
	SVC
	MOVD R0, ret+40(FP)
	RET

// func trapWithCookie(number, a, b, c, cookie uintptr) int
TEXT ·trapWithCookie(SB), NOSPLIT, $0-48
	MOVD number+0(FP), R8
	MOVD a+8(FP), R0
	MOVD b+16(FP), R1
	MOVD c+24(FP), R2
	MOVD ZR, R3
	MOVD ZR, R4
	MOVD cookie+32(FP), R5
	SVC
	MOVD R0, ret+40(FP)
	RET
