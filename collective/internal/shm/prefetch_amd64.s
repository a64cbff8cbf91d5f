#include "textflag.h"

// func prefetchForWrite(b []byte)
TEXT ·prefetchForWrite(SB), NOSPLIT, $0-24
	MOVQ b_base+0(FP), AX
	MOVQ b_len+8(FP), CX
	ADDQ AX, CX
	JMP  test

line:
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08 // PREFETCHW (AX), which Go's assembler lacks
	ADDQ $64, AX

test:
	CMPQ AX, CX
	JCS  line
	RET
