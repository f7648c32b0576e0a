package link

import "testing"

func FuzzHeader(f *testing.F) {
	for _, h := range []Header{
		{},
		{Step: 1, Signature: 2, Size: 4, Length: 3, Call: 5, Notice: 6},
		{Size: MaxSize, Length: MaxSize},
		{Size: 1, Length: 2},
		{Size: -1, Length: -1},
	} {
		var b [headerSize]byte
		h.encode(&b)
		f.Add(b[:])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var in, out [headerSize]byte
		copy(in[:], data)
		var h Header
		if h.decode(&in) != nil {
			return
		}
		if h.Length < 0 || h.Length > h.Size || h.Size > MaxSize {
			t.Errorf("%+v was accepted", h)
		}
		if h.encode(&out); out != in {
			t.Errorf("%x became %x", in, out)
		}
	})
}
