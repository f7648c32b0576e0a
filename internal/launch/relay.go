package launch

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/copse/copse/internal/text/logging"
)

const (
	// A line is held until it ends, unless it is longer than longLine while the unfinished
	// lines of all tasks together are longer than maxHeld.
	longLine, maxHeld = 64 << 10, 64 << 20
	// shortText is the most that a prompt or an update of a progress bar is taken to be. It
	// is also the most that other processes' writes to the same pipe cannot break into.
	shortText = 4096
	// showDelay is how long a prompt or a progress bar waits for the end of its line.
	showDelay = 100 * time.Millisecond
)

// A style says how a relay presents one stream of a task.
type style struct {
	// label goes before each line.
	label string
	// jsonTask, if set, makes each line an object with this as its field "task".
	jsonTask string
	// bars shows an unfinished line that is being redrawn with carriage returns, and
	// prompts any that is short. Another task's output would then break the line in two.
	bars, prompts bool
}

// A relay passes one stream of one process on to the console.
type relay struct {
	style
	to   *outputStream
	held *atomic.Int64
	rule admission // guarded by the backlog's mutex

	mu sync.Mutex
	// pending is the unsent part of the unfinished line, and begun says that a part was sent.
	pending []byte
	begun   bool
	timer   *time.Timer // nil unless pending waits to be shown
}

func (c *console) relay(to *outputStream, s style) *relay {
	return &relay{style: s, to: to, held: &c.held}
}

// copy returns once all of the stream is queued.
func (r *relay) copy(stream io.Reader) {
	chunk := make([]byte, 2*shortText)
	for err := error(nil); err == nil; {
		var n int
		n, err = stream.Read(chunk)
		r.add(chunk[:n])
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopTimer()
	if r.label != "" && (len(r.pending) > 0 || r.begun) {
		r.hold([]byte("\n"))
	}
	r.send(len(r.pending))
}

// admit changes the rule for the rest of the stream.
func (r *relay) admit(rule admission) { r.to.backlog.update(func() { r.rule = rule }) }

func (r *relay) add(chunk []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if end := bytes.LastIndexByte(chunk, '\n') + 1; end > 0 {
		r.stopTimer()
		r.hold(chunk[:end])
		r.send(len(r.pending))
		chunk = chunk[end:]
	}
	r.hold(chunk)
	if len(r.pending) > longLine && (r.held.Load() > maxHeld || !r.bars && isBar(r.pending)) {
		r.cut()
	}
	if len(r.pending) > 0 && r.bars && r.timer == nil {
		var timer *time.Timer
		timer = time.AfterFunc(showDelay, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.timer == timer { // or else it was stopped too late
				r.timer = nil
				r.show()
			}
		})
		r.timer = timer
	}
}

func (r *relay) hold(text []byte) {
	r.pending = append(r.pending, text...)
	r.held.Add(int64(len(text)))
}

func (r *relay) stopTimer() {
	if r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
}

func isBar(text []byte) bool { return bytes.ContainsRune(text[max(len(text)-shortText, 0):], '\r') }

// show keeps back a final carriage return, since only what follows it tells whether it needs a label.
func (r *relay) show() {
	if isBar(r.pending) || r.prompts && len(r.pending) <= shortText {
		r.send(len(bytes.TrimSuffix(r.pending, []byte("\r"))))
	}
}

// cut sends most of a line that cannot be held. It keeps whole a progress bar's updates, or
// else words: if the line is broken there, a reader would take half a number for a whole one.
func (r *relay) cut() {
	n, tail := len(r.pending), len(r.pending)-shortText
	if i := bytes.LastIndexByte(r.pending[tail:], '\r'); i >= 0 {
		n = tail + i
	} else if i := bytes.LastIndexAny(r.pending[tail:], " \t"); i >= 0 {
		n = tail + i + 1
	}
	if !r.bars { // its writer wants whole lines
		r.pending, n = slices.Insert(r.pending, n, '\n'), n+1
		r.held.Add(1)
	}
	r.send(n)
}

// send queues the first n bytes that are pending.
func (r *relay) send(n int) {
	text := r.pending[:n]
	r.pending = bytes.Clone(r.pending[n:]) // which frees the memory of a long line
	defer r.held.Add(-int64(n))
	var piece logging.Piece
	flush := func() {
		if piece.Source != nil {
			r.to.backlog.put(queuedPiece{piece, r.to}, &r.rule)
		}
		piece = logging.Piece{}
	}
	defer flush()
	for line := range bytes.Lines(text) {
		line = r.format(line)
		if piece.Continues || len(piece.Text)+2*len(r.label)+len(line) > shortText {
			flush()
		}
		if piece.Source == nil {
			piece = logging.Piece{Source: r, Label: []byte(r.label), Continues: r.begun}
		} else {
			piece.Text = append(piece.Text, r.label...)
		}
		piece.Text, r.begun = append(piece.Text, line...), line[len(line)-1] != '\n'
	}
}

// format returns a line, or a part of one, as it is written after its label.
func (r *relay) format(line []byte) []byte {
	if r.jsonTask != "" {
		return asJSON(r.jsonTask, line)
	}
	if r.label == "" || !r.bars || !bytes.ContainsRune(line, '\r') {
		return line
	}
	// On a terminal, what follows a carriage return would overwrite the label.
	body := bytes.TrimRight(line, "\r\n")
	return append(bytes.ReplaceAll(body, []byte("\r"), []byte("\r"+r.label)), line[len(body):]...)
}

// asJSON adds a field to a line that is an object, and makes any other line the
// message of one.
func asJSON(task string, line []byte) []byte {
	var fields map[string]json.RawMessage
	if json.Unmarshal(line, &fields) != nil || fields == nil {
		message, _ := json.Marshal(string(bytes.TrimSuffix(line, []byte("\n")))) // any string can be marshalled
		fields = map[string]json.RawMessage{"message": message}
	}
	fields["task"], _ = json.Marshal(task)
	object, _ := json.Marshal(fields) // each value is known to be JSON
	return append(object, '\n')
}
