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
		for e, rest, ok := nextEntry(value); ok; e, rest, ok = nextEntry(rest) {
			again := new(collector).begin(make([]byte, collectorSize), 0)
			again.add(e.rank, e.index, e.input)
			if len(again.buffer) != len(value)-len(rest) || !bytes.HasPrefix(value, again.buffer[:entryHeader+len(e.input)]) {
				t.Fatalf("%x was read as %+v", value, e)
			}
			value = rest
		}
	})
}
