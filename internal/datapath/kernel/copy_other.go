//go:build !amd64 || purego

package kernel

// Copy is copy, for slices that are one or do not overlap.
func Copy(dst, src []byte) { copy(dst, src) }
