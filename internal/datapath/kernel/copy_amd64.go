//go:build !purego

package kernel

import "golang.org/x/sys/cpu"

// minStringCopy is the size in bytes from which a string move makes up for its slow start.
const minStringCopy = 2 << 10

// CopyToShared is copy, for a destination that another core has lately read, and that does
// not overlap src. An ordinary store must first fetch its cache line from that core. A
// string move writes whole lines without that, but Go's copy uses one only on Intel's processors.
func CopyToShared(dst, src []byte) {
	n := min(len(dst), len(src))
	if n < minStringCopy || !cpu.X86.HasERMS {
		copy(dst, src)
		return
	}
	moveString(&dst[0], &src[0], n)
}

//go:noescape
func moveString(dst, src *byte, size int)
