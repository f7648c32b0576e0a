package groupcomm

import (
	"cmp"

	"github.com/copse/copse/codec"
	"github.com/copse/copse/internal/member/footprint"
)

// A viewer is a codec whose values can use the memory of their encodings.
// codec.Slice and codec.Binary are viewers, and document these methods.
type viewer[T any] interface {
	View(data []byte, dst *T) error
	Rewrite(data []byte, v T) (encoded []byte, ok bool)
}

// A folder applies a ReduceFunc's function for one operator. Through a run of folds that
// update a in place it keeps the result as a T, and encodes it only when the plan needs its bytes.
type folder[T any] struct {
	*buffers
	codec     codec.Codec[T]
	views     viewer[T] // nil for other codecs
	f         func(a, b T) T
	workspace workspaceFunc

	result, next T
	// operands holds the encodings that result may refer to, from the left. It is empty between runs.
	operands     [][]byte
	operandBytes int
}

// A workspaceFunc returns the memory of a call's destination if that has size bytes, and otherwise nil.
type workspaceFunc func(size int) ([]byte, error)

// maxOperandRatio bounds the memory of a run's operands, as a multiple of the first. A
// result that grows is thus encoded only each time that its size has multiplied.
const maxOperandRatio = 3

func (f *folder[T]) Fold(left, right []byte, more bool) ([]byte, error) {
	var err error
	if len(f.operands) == 0 {
		err = f.beginRun(left)
	}
	if err = cmp.Or(err, f.decode(f.writable(right), &f.next)); err != nil {
		return nil, err
	}
	previous := f.result
	f.result = f.f(previous, f.next)
	f.next = previous
	// Any memory but a's may be scratch, which f will overwrite before it reads the next a.
	if more && f.operandBytes <= maxOperandRatio*len(f.operands[0]) && footprint.SameReferents(&f.result, &f.next) {
		return nil, nil
	}
	encoded, err := f.encodeResult()
	f.endRun()
	return encoded, err
}

// beginRun starts from the caller's input in the destination if it can, since a result
// that f makes in place then needs no further copy.
func (f *folder[T]) beginRun(left []byte) error {
	if !f.isLent(left) {
		memory, err := f.workspace(len(left))
		if err != nil {
			return err
		}
		if memory != nil {
			copy(memory, left)
			return f.decode(memory, &f.result)
		}
	}
	return f.decode(f.writable(left), &f.result)
}

// writable copies an operand that f could otherwise change although it may be the caller's input.
func (f *folder[T]) writable(operand []byte) []byte {
	if f.views == nil || f.isLent(operand) {
		return operand
	}
	return append(f.Buffer(len(operand))[:0], operand...)
}

func (f *folder[T]) decode(data []byte, dst *T) error {
	var zero T
	*dst = zero // a program's own codec may merge into its destination
	f.operands, f.operandBytes = append(f.operands, data), f.operandBytes+len(data)
	if f.views != nil {
		return f.views.View(data, dst)
	}
	return f.codec.Decode(data, dst)
}

func (f *folder[T]) encodeResult() ([]byte, error) {
	if f.views != nil {
		if encoded, ok := f.views.Rewrite(f.operands[0], f.result); ok {
			f.operands[0] = nil
			return encoded, nil
		}
	}
	return encodeInBuffer(f.buffers, f.codec, f.result)
}

func (f *folder[T]) endRun() {
	for _, operand := range f.operands {
		f.free(operand)
	}
	clear(f.operands)
	var zero T
	f.result, f.next, f.operands, f.operandBytes = zero, zero, f.operands[:0], 0
}

func (f *folder[T]) Release() {
	f.endRun()
	f.freeAll()
}
