// Kernelgen writes the AVX2 kernels of internal/datapath/kernel. Run it through
// tools/generate.
//
// Operands are in Go's order: sources first, destination last.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	vectorSize = 32
	unroll     = 4
)

type (
	// A step emits x = x op y for one vector. It may overwrite y.
	step func(x, y Op)
	// A recipe emits the constants that a step needs, and returns the step.
	recipe func() step
	// An instruction takes two sources and a destination.
	instruction func(y, x, dst Op)
)

func main() {
	ConstraintExpr("!purego")

	kernel("andBits", single(VPAND))
	kernel("orBits", single(VPOR))
	kernel("xorBits", single(VPXOR))

	kernel("sumInt8", single(variadic(VPADDB)))
	kernel("productInt8", product8)
	kernel("minInt8", single(variadic(VPMINSB)))
	kernel("maxInt8", single(variadic(VPMAXSB)))
	kernel("minUint8", single(variadic(VPMINUB)))
	kernel("maxUint8", single(variadic(VPMAXUB)))

	kernel("sumInt16", single(variadic(VPADDW)))
	kernel("productInt16", single(variadic(VPMULLW)))
	kernel("minInt16", single(variadic(VPMINSW)))
	kernel("maxInt16", single(variadic(VPMAXSW)))
	kernel("minUint16", single(variadic(VPMINUW)))
	kernel("maxUint16", single(variadic(VPMAXUW)))

	kernel("sumInt32", single(variadic(VPADDD)))
	kernel("productInt32", single(variadic(VPMULLD)))
	kernel("minInt32", single(variadic(VPMINSD)))
	kernel("maxInt32", single(variadic(VPMAXSD)))
	kernel("minUint32", single(variadic(VPMINUD)))
	kernel("maxUint32", single(variadic(VPMAXUD)))

	kernel("sumInt64", single(variadic(VPADDQ)))
	kernel("productInt64", product64)
	kernel("minInt64", extreme64{}.recipe)
	kernel("maxInt64", extreme64{larger: true}.recipe)
	kernel("minUint64", extreme64{unsigned: true}.recipe)
	kernel("maxUint64", extreme64{unsigned: true, larger: true}.recipe)

	f32 := float{nan: 0x7fc00000_7fc00000, compare: VCMPPS, blend: VBLENDVPS}
	kernel("sumFloat32", f32.arithmetic(VADDPS))
	kernel("productFloat32", f32.arithmetic(VMULPS))
	kernel("minFloat32", f32.extreme(VMINPS, VORPS))
	kernel("maxFloat32", f32.extreme(VMAXPS, VANDPS))

	f64 := float{nan: 0x7ff80000_00000000, compare: VCMPPD, blend: VBLENDVPD}
	kernel("sumFloat64", f64.arithmetic(VADDPD))
	kernel("productFloat64", f64.arithmetic(VMULPD))
	kernel("minFloat64", f64.extreme(VMINPD, VORPD))
	kernel("maxFloat64", f64.extreme(VMAXPD, VANDPD))

	Generate()
}

// kernel emits a function that applies r to every whole vector in size bytes.
func kernel(name string, r recipe) {
	TEXT(name, NOSPLIT, "func(dst, a, b *byte, size int)")
	Pragma("noescape")
	dst := Load(Param("dst"), GP64())
	a := Load(Param("a"), GP64())
	b := Load(Param("b"), GP64())
	left := Load(Param("size"), GP64())
	apply := r()

	// A pass loads everything before it stores anything. Otherwise a load would
	// wait for the store before it whenever their addresses agree modulo 4 KiB.
	loop := func(label, next string, vectors int) {
		stride := U32(vectors * vectorSize)
		CMPQ(left, stride)
		JB(LabelRef(next))
		Label(label)
		results := make([]Op, vectors)
		for i := range results {
			x, y := YMM(), YMM()
			VMOVDQU(Mem{Base: a, Disp: i * vectorSize}, x)
			VMOVDQU(Mem{Base: b, Disp: i * vectorSize}, y)
			apply(x, y)
			results[i] = x
		}
		for i, x := range results {
			VMOVDQU(x, Mem{Base: dst, Disp: i * vectorSize})
		}
		for _, p := range []reg.Register{dst, a, b} {
			ADDQ(stride, p)
		}
		SUBQ(stride, left)
		CMPQ(left, stride)
		JAE(LabelRef(label))
		Label(next)
	}
	loop("unrolled", "rest", unroll)
	loop("single", "done", 1)
	VZEROUPPER()
	RET()
}

// single is the recipe for an operation that AVX2 has an instruction for.
func single(op instruction) recipe {
	return func() step {
		return func(x, y Op) { op(y, x, x) }
	}
}

// variadic adapts an instruction that also has masked AVX-512 forms.
func variadic(op func(...Op)) instruction {
	return func(y, x, dst Op) { op(y, x, dst) }
}

// product8 multiplies the even and the odd bytes as 16-bit numbers, since there is no instruction for bytes.
func product8() step {
	even := broadcast(0x00ff00ff_00ff00ff)
	return func(x, y Op) {
		odd, other := YMM(), YMM()
		VPSRLW(U8(8), x, odd)
		VPANDN(y, even, other)
		VPMULLW(other, odd, odd)
		VPMULLW(y, x, x)
		VPAND(even, x, x)
		VPOR(odd, x, x)
	}
}

// product64 multiplies by 32-bit halves. The product of the two high halves
// lies wholly above bit 63.
func product64() step {
	return func(x, y Op) {
		cross, other := YMM(), YMM()
		VPSRLQ(U8(32), x, cross)
		VPSRLQ(U8(32), y, other)
		VPMULUDQ(y, cross, cross)
		VPMULUDQ(x, other, other)
		VPADDQ(other, cross, cross)
		VPSLLQ(U8(32), cross, cross)
		VPMULUDQ(y, x, x)
		VPADDQ(cross, x, x)
	}
}

// extreme64 picks the smaller or the larger of two 64-bit integers.
type extreme64 struct{ unsigned, larger bool }

func (e extreme64) recipe() step {
	return func(x, y Op) {
		takeY := YMM()
		if e.larger {
			VPCMPGTQ(x, y, takeY)
		} else {
			VPCMPGTQ(y, x, takeY)
		}
		if e.unsigned {
			// The comparison is signed, so it is backwards exactly when the
			// top bits differ. The blend reads only the top bit.
			VPXOR(x, takeY, takeY)
			VPXOR(y, takeY, takeY)
		}
		VBLENDVPD(takeY, y, x, x)
	}
}

// float holds what differs between the two floating-point widths.
type float struct {
	nan     uint64 // the canonical NaN, repeated to fill 64 bits
	compare func(...Op)
	blend   func(mask, ifSet, ifClear, dst Op)
}

// unordered is the comparison that holds when either operand is NaN.
const unordered = U8(3)

func (f float) arithmetic(op func(...Op)) recipe {
	return func() step {
		nan := broadcast(f.nan)
		return func(x, y Op) {
			op(y, x, x)
			f.compare(unordered, x, x, y)
			f.blend(y, nan, x, x)
		}
	}
}

// extreme runs op in both orders, because given two zeros it returns one by
// position. Merging the results with OR prefers -0, and with AND +0.
func (f float) extreme(op, merge func(...Op)) recipe {
	return func() step {
		nan := broadcast(f.nan)
		return func(x, y Op) {
			isNaN, swapped := YMM(), YMM()
			f.compare(unordered, y, x, isNaN)
			op(x, y, swapped)
			op(y, x, x)
			merge(swapped, x, x)
			f.blend(isNaN, nan, x, x)
		}
	}
}

// broadcast emits a vector with bits in each of its 64-bit lanes.
func broadcast(bits uint64) Op {
	r, v := GP64(), YMM()
	MOVQ(U64(bits), r)
	VMOVQ(r, v.AsX())
	VPBROADCASTQ(v.AsX(), v)
	return v
}
