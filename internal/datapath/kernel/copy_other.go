//go:build !amd64 || purego

package kernel

// CopyToShared is copy, for a destination that another core has lately read.
func CopyToShared(dst, src []byte) { copy(dst, src) }
