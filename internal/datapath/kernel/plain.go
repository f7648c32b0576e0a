package kernel

import (
	"encoding/binary"
	"math"
	"unsafe"
)

// quietNaN is the canonical NaN. As a float32 it is 0x7fc00000.
const quietNaN = 0x7ff8000000000000

// arithmetic is the plain form of Sum, Product, Min and Max.
func arithmetic[E Number](op Op, dst, a, b []byte) {
	if (address(dst)|address(a)|address(b))%unsafe.Alignof(E(0)) == 0 {
		combine(op, elements[E](dst), elements[E](a), elements[E](b))
		return
	}
	// Some processors fault on a misaligned element, so work on aligned copies.
	var x, y [32]E
	for len(dst) > 0 {
		n := copy(memory(x[:]), a)
		copy(memory(y[:]), b)
		combine(op, x[:n/sizeOf[E]()], x[:], y[:])
		copy(dst, memory(x[:]))
		dst, a, b = dst[n:], a[n:], b[n:]
	}
}

func combine[E Number](op Op, dst, a, b []E) {
	a, b = a[:len(dst)], b[:len(dst)] // no bounds checks in the loops
	switch op {
	case Sum:
		for i := range dst {
			dst[i] = canonical(a[i] + b[i])
		}
	case Product:
		for i := range dst {
			dst[i] = canonical(a[i] * b[i])
		}
	case Min:
		for i := range dst {
			dst[i] = canonical(min(a[i], b[i]))
		}
	case Max:
		for i := range dst {
			dst[i] = canonical(max(a[i], b[i]))
		}
	}
}

func canonical[E Number](x E) E {
	if x != x { //nolint:gocritic // true of NaN alone, and free for integers
		return E(math.Float64frombits(quietNaN))
	}
	return x
}

// bitwise is the plain form of And, Or and Xor. Element boundaries do not
// matter to them, so it takes a word at a time.
func bitwise(op Op, dst, a, b []byte) {
	word := binary.NativeEndian
	i := 0
	for ; i+8 <= len(dst); i += 8 {
		word.PutUint64(dst[i:i+8], logic(op, word.Uint64(a[i:i+8]), word.Uint64(b[i:i+8])))
	}
	for ; i < len(dst); i++ {
		dst[i] = logic(op, a[i], b[i])
	}
}

func logic[W byte | uint64](op Op, x, y W) W {
	switch op {
	case And:
		return x & y
	case Or:
		return x | y
	default:
		return x ^ y
	}
}

func sizeOf[E Number]() int { return int(unsafe.Sizeof(E(0))) }

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

func elements[E Number](b []byte) []E {
	return unsafe.Slice((*E)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/sizeOf[E]())
}

func memory[E Number](s []E) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*sizeOf[E]())
}
