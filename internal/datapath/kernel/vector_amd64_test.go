//go:build !purego

package kernel

import (
	"reflect"
	"testing"

	"golang.org/x/sys/cpu"
)

// A missing vector kernel would give right answers, only slowly.
func TestWideTypesHaveVectorKernels(t *testing.T) {
	for _, v := range []any{
		int(0), int32(0), int64(0), uint(0), uint32(0), uint64(0), uintptr(0),
		float32(0), float64(0), celsius(0), count(0),
	} {
		for op := range Xor + 1 {
			if got := vectorFor(reflect.TypeOf(v), op) != nil; got != cpu.X86.HasAVX2 {
				t.Errorf("%T %v: vector kernel is %t, but AVX2 is %t", v, op, got, cpu.X86.HasAVX2)
			}
		}
	}
}
