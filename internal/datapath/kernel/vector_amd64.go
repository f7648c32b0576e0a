//go:build !purego

package kernel

import (
	"reflect"

	"golang.org/x/sys/cpu"
)

// avx2 lists each kind's Sum, Product, Min and Max. Signed and unsigned
// integers add and multiply alike.
var avx2 = map[reflect.Kind][]vectorFunc{
	reflect.Int32:   {sumInt32, productInt32, minInt32, maxInt32},
	reflect.Uint32:  {sumInt32, productInt32, minUint32, maxUint32},
	reflect.Int:     {sumInt64, productInt64, minInt64, maxInt64},
	reflect.Int64:   {sumInt64, productInt64, minInt64, maxInt64},
	reflect.Uint:    {sumInt64, productInt64, minUint64, maxUint64},
	reflect.Uint64:  {sumInt64, productInt64, minUint64, maxUint64},
	reflect.Uintptr: {sumInt64, productInt64, minUint64, maxUint64},
	reflect.Float32: {sumFloat32, productFloat32, minFloat32, maxFloat32},
	reflect.Float64: {sumFloat64, productFloat64, minFloat64, maxFloat64},
}

// vectorFor returns nil if there is no kernel for this type and processor.
func vectorFor(t reflect.Type, op Op) vectorFunc {
	if !cpu.X86.HasAVX2 {
		return nil
	}
	if op >= And {
		return []vectorFunc{andBits, orBits, xorBits}[op-And]
	}
	if kernels, ok := avx2[t.Kind()]; ok {
		return kernels[op]
	}
	return nil
}
