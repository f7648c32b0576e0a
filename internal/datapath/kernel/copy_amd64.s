//go:build !purego

#include "textflag.h"

// func moveString(dst, src *byte, size int)
TEXT ·moveString(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ size+16(FP), CX
	REP
	MOVSB
	RET
