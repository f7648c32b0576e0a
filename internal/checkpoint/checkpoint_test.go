package checkpoint

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// The file in testdata is format 1, which must open for ever. Never rewrite it.
var (
	golden      = File{Dir: "testdata", Group: "Train/ü.1", Args: []string{"--rate", "0.5", "", "\xff\x00\n"}, State: "gob main.Model"}
	goldenState = []byte("\x00weights\r\n\xfe")
)

func scratch(t *testing.T) File {
	f := golden
	f.Dir = t.TempDir()
	return f
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func image(f File, state []byte) []byte { return slices.Concat(f.encode(state)...) }

// seal gives body a checksum that fits.
func seal(body []byte) []byte {
	return binary.BigEndian.AppendUint32(slices.Clip(body), crc32.Checksum(body, castagnoli))
}

func wantState(t *testing.T, f File, want []byte) {
	t.Helper()
	if got, err := f.Load(); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("loaded %q, %v; want %q", got, err, want)
	}
}

func wantFiles(t *testing.T, dir string, want int) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != want {
		t.Fatalf("the folder holds %v, %v; want %d files", entries, err, want)
	}
}

func wantRefusal(t *testing.T, f File, data []byte, words ...string) {
	t.Helper()
	must(t, os.WriteFile(f.Path(), data, 0o600))
	_, err := f.Load()
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("loading %q: %v", data, err)
	}
	for _, word := range append(words, f.Path(), "start afresh") {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q lacks %q", err, word)
		}
	}
	if after, _ := os.ReadFile(f.Path()); !bytes.Equal(after, data) {
		t.Errorf("the refused file was changed")
	}
}

func TestGolden(t *testing.T) {
	wantState(t, golden, goldenState)
	if data, _ := os.ReadFile(golden.Path()); !bytes.Equal(data, image(golden, goldenState)) {
		t.Error("the encoding has changed without a new format number")
	}
}

func TestLifeCycle(t *testing.T) {
	f := scratch(t)
	f.Dir = filepath.Join(f.Dir, "new", "folder")
	for range 2 {
		must(t, f.Retire())
		if _, err := f.Load(); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("with no file: %v", err)
		}
		for _, state := range [][]byte{goldenState, nil, []byte("x")} {
			must(t, f.Save(state))
			wantState(t, f, state)
			wantFiles(t, f.Dir, 1)
		}
	}
}

func TestGroupNames(t *testing.T) {
	f := scratch(t)
	long := strings.Repeat("a", 127)
	groups := []string{
		"a", "A", "a.", "a ", "a/b", `a\b`, "a_b", ".", "..", "../up", "/root", "C:", "CON", "nul.txt",
		"-x", "*?", "%s", "\u00e9", "e\u0301", long + "b", long + "c", strings.Repeat("é", 64),
	}
	portable := regexp.MustCompile(`^\w{1,40}-[0-9a-f]{16}\.checkpoint$`)
	seen := map[string]bool{}
	for _, f.Group = range groups {
		name := strings.ToLower(filepath.Base(f.Path()))
		if filepath.Dir(f.Path()) != f.Dir || !portable.MatchString(name) || seen[name] {
			t.Fatalf("group %q has the path %s", f.Group, f.Path())
		}
		seen[name] = true
		must(t, f.Save([]byte(f.Group)))
	}
	for _, f.Group = range groups {
		wantState(t, f, []byte(f.Group))
	}
}

func TestForeignFiles(t *testing.T) {
	f := scratch(t)
	f.Args = []string{"a", "b"}
	with := func(change func(*File)) []byte {
		other := f
		change(&other)
		return image(other, nil)
	}
	wantRefusal(t, f, with(func(o *File) { o.Group = "other" }), `"other"`, f.Group)
	wantRefusal(t, f, with(func(o *File) { o.Args = []string{"a b"} }), `["a b"]`, `["a" "b"]`)
	wantRefusal(t, f, with(func(o *File) { o.Args = nil }), `[]`, `["a" "b"]`)
	wantRefusal(t, f, with(func(o *File) { o.State = "json T" }), "json T", f.State)
	wantRefusal(t, f, []byte("notes\n"), "Copse checkpoint")
	wantRefusal(t, f, []byte(magic+"\x00\x00\x00\x02 and who knows what"), "format 2", "newer")
}

func TestDamage(t *testing.T) {
	f := scratch(t)
	whole := image(f, goldenState)
	for i := range whole {
		wantRefusal(t, f, whole[:i], "cut short")
		for bit := range 8 {
			flipped := slices.Clone(whole)
			flipped[i] ^= 1 << bit
			if _, _, err := decode(flipped); err == nil {
				t.Errorf("flipping bit %d of byte %d went unnoticed", bit, i)
			}
		}
	}
	wantRefusal(t, f, append(whole, '\n'), "damaged")
}

func TestLyingLengthsDoNotAllocate(t *testing.T) {
	whole := image(File{Args: []string{""}}, nil) // five lengths, and nothing between
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for i := range 5 {
		for _, lie := range []uint64{2, 1 << 28, 1 << 32, 1 << 63, math.MaxUint64} {
			body := slices.Clone(whole[:len(whole)-checksumSize])
			binary.BigEndian.PutUint64(body[prefixSize+8*i:], lie)
			if _, _, err := decode(seal(body)); !errors.Is(err, errDamaged) {
				t.Errorf("length %d as %d: %v", i, lie, err)
			}
		}
	}
	runtime.ReadMemStats(&after)
	if n := after.TotalAlloc - before.TotalAlloc; n > 1<<20 {
		t.Errorf("allocated %d bytes", n)
	}
}

func FuzzDecode(f *testing.F) {
	for _, whole := range [][]byte{image(golden, goldenState), image(File{}, nil)} {
		f.Add(whole[:len(whole)-checksumSize])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, data := range [][]byte{body, seal(body)} {
			if saved, state, err := decode(data); err == nil && !bytes.Equal(image(saved, state), data) {
				t.Errorf("accepted %q, which Save would not write", data)
			}
		}
	})
}
