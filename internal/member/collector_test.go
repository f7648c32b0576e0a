package member

import (
	"bytes"
	"testing"

	"github.com/copse/copse/internal/datapath/plan"
)

func FuzzEntries(f *testing.F) {
	w := new(collector).begin(make([]byte, collectorSize), 0)
	w.add(3, 0, []byte("odd"))
	w.add(16383, 7, nil)
	f.Add(w.buffer)
	f.Add(bytes.Repeat([]byte{0xff}, 24))
	f.Fuzz(func(t *testing.T, value []byte) {
		value = value[:min(len(value), plan.MaxCollected)]
		for len(value) > 0 {
			rank, index, input, rest := nextEntry(value)
			again := new(collector).begin(make([]byte, collectorSize), 0)
			again.add(rank, index, input)
			if input != nil && (len(again.buffer) != len(value)-len(rest) || !bytes.HasPrefix(value, again.buffer[:entryHeader+len(input)])) {
				t.Fatalf("%x was read as input %d of rank %d, %x", value, index, rank, input)
			}
			value = rest
		}
	})
}
