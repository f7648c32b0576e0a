package kernel

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestCopyIsCopy(t *testing.T) {
	src := make([]byte, 70_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(src)
	for _, size := range []int{0, 1, 2047, 2048, 2049, 32 << 10, 65_537} {
		for offset := range 3 {
			for _, room := range []int{size / 2, size, size + 9} {
				got, want := make([]byte, len(src)), make([]byte, len(src))
				Copy(got[offset:][:room], src[1:][:size])
				copy(want[offset:][:room], src[1:][:size])
				if !bytes.Equal(got, want) {
					t.Errorf("%d bytes into %d at offset %d were copied wrongly", size, room, offset)
				}
			}
		}
	}
}
