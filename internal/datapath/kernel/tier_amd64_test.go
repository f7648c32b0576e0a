//go:build !purego

package kernel

// eachTier runs f with each width of vector that the processor has.
func eachTier[T runner[T]](t T, f func(T)) {
	if useAVX512 {
		t.Run("avx512", f)
		useAVX512 = false
		defer func() { useAVX512 = true }()
	}
	t.Run("avx2", f)
}
