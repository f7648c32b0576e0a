// bbolt follows a damaged page's offsets, for which the race detector ends the process.
//go:build !race

package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/copse/copse/internal/protocol/wire"
)

// Damage to a byte that matters is refused. It never gives other contents.
func TestFlippedBitIsNoticedOrHarmless(t *testing.T) {
	const metaPages = 2 * 4096 // of which bbolt trusts the newest that is whole
	original, dir, refused := golden(t), t.TempDir(), 0
	path, random := filepath.Join(dir, fileName), rand.New(rand.NewPCG(1, 2))
	for i := metaPages; i < len(original); i++ {
		if original[i] == 0 && original[i-1] == 0 || random.IntN(4) > 0 {
			continue
		}
		data := bytes.Clone(original)
		data[i] ^= 1 << random.IntN(8)
		check(t, os.WriteFile(path, data, 0o600))
		s, state, err := Open(dir)
		if err == nil {
			holdsSample(t, s)
			check(t, s.Close())
			if diff := cmp.Diff(sample(), state, protocmp.Transform()); diff != "" || t.Failed() {
				t.Fatalf("byte %d: -want +got:\n%s", i, diff)
			}
			continue
		}
		if now, _ := os.ReadFile(path); !bytes.Equal(now, data) || !strings.Contains(err.Error(), "damaged") && !strings.Contains(err.Error(), "format") {
			t.Fatalf("byte %d: the file has changed, or the error is unclear: %v", i, err)
		}
		refused++
	}
	if refused < 100 {
		t.Errorf("only %d flips were refused", refused)
	}
}

// A reader checks only what it reads, and must not take what is lost for nothing.
func TestReaderNoticesWhatIsCutOrZeroed(t *testing.T) {
	const page = 4096
	original, dir, refused := golden(t), t.TempDir(), 0
	for at := 0; at < len(original); at += 4 {
		if at%page != 0 && binary.BigEndian.Uint32(original[at:]) == 0 { // it would be as at the next byte that matters
			continue
		}
		zeroed := bytes.Clone(original)
		clear(zeroed[max(at, 2*page):max((at/page+1)*page, 2*page)])
		for _, data := range [][]byte{original[:at], zeroed} {
			check(t, os.WriteFile(filepath.Join(dir, fileName), data, 0o600))
			s, err := OpenToRead(dir)
			if err == nil {
				_, err = s.Events(1)
				for _, q := range []*wire.HistoryQuery{{}, {Task: "b"}} {
					for _, failure := range s.Reader(0)(q) {
						err = errors.Join(err, failure)
					}
				}
				if err == nil {
					holdsSample(t, s)
				}
				check(t, s.Close())
			}
			if err != nil {
				refused++
			}
			if t.Failed() || err != nil && !strings.Contains(err.Error(), "damaged") && !strings.Contains(err.Error(), "format") {
				t.Fatalf("at byte %d of %d: %v", at, len(data), err)
			}
		}
	}
	if refused < 100 {
		t.Errorf("only %d were refused", refused)
	}
}
