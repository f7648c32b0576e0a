//go:build unix

package launch

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"
)

// startUnread returns once the first task's output is blocked.
func startUnread(t *testing.T, c Config) (*testRun, *testTask, *io.PipeReader) {
	t.Helper()
	reader, writer := io.Pipe()
	c.IDs, c.Stdout, c.Stderr = []string{"a"}, writer, writer
	p := startRun(t, c)
	t.Cleanup(func() { _ = reader.Close() })
	task := p.next()
	task.do("flood")
	_, err := reader.Read(make([]byte, 1))
	check(t, err)
	return p, task, reader
}

func TestUnreadOutputBlocksNeitherRestartsNorSignals(t *testing.T) {
	p, task, _ := startUnread(t, Config{Restarts: 1})
	task.do("exit 1")
	task = p.next()
	p.signals <- syscall.SIGTERM
	task.wantSignal(syscall.SIGTERM)
	task.do("exit 0")
	want(t, "status", ExitStatus(p.wait()), 143)
	want(t, "losses logged", strings.Count(p.log.String(), "not being read"), 1)
}

// A lateWriter takes nothing until its time has come.
type lateWriter struct {
	from time.Time
	strings.Builder
}

func (w *lateWriter) Write(text []byte) (int, error) {
	time.Sleep(time.Until(w.from))
	return w.Builder.Write(text)
}

func TestSlowReaderLosesNothing(t *testing.T) {
	t.Parallel()
	// The first job ends while its output waits, and the second has to wait for its reader.
	for _, size := range []int{maxBacklog / 2, 2 * maxBacklog} {
		out, text := &lateWriter{from: time.Now().Add(readerPause + time.Second)}, strings.Repeat(floodLine, size/len(floodLine))
		check(t, Run(t.Context(), Config{
			Driver: new(fakeDriver), IDs: []string{"a"}, Program: "cat", Stdin: strings.NewReader(text), Stdout: out, Unlabelled: true,
		}))
		want(t, "all of the output came", out.String() == text, true)
	}
}

func TestEachStartOfTheFirstTaskReadsAllTheInput(t *testing.T) {
	const text = "one\ntwo\n"
	path := filepath.Join(t.TempDir(), "input")
	check(t, os.WriteFile(path, []byte("taken\n"+text), 0o600))
	file, err := os.Open(path)
	check(t, err)
	_, err = file.Read(make([]byte, len("taken\n")))
	check(t, err)
	pipe, w, err := os.Pipe()
	check(t, err)
	_, err = w.WriteString(text)
	check(t, errors.Join(err, w.Close()))

	for name, stdin := range map[string]*os.File{"file": file, "pipe": pipe} {
		t.Run(name, func(t *testing.T) {
			t.Cleanup(func() { _ = stdin.Close() })
			p := startRun(t, Config{IDs: []string{"z", "a"}, Restarts: 1, Stdin: stdin})
			first, other := p.next(), p.next()
			if first.id != "z" {
				first, other = other, first
			}
			other.do("exit 0")
			first.wantInput("one\n")
			first.do("exit 1")
			first = p.next()
			for _, line := range []string{"one\n", "two\n", ""} {
				first.wantInput(line)
			}
			first.do("exit 0")
		})
	}
}

func TestOtherTasksReadNothingOrFailIfTheyCouldSucceedTheFirst(t *testing.T) {
	for minimum, read := range map[int]string{2: "b | empty\n", 1: "b | unreadable\n"} {
		var out strings.Builder
		check(t, Run(t.Context(), Config{
			Driver: new(fakeDriver), IDs: []string{"a", "b"}, Min: minimum, Stdin: strings.NewReader("x"), Stdout: &out, Program: "sh",
			Args: []string{"-c", `text=$(cat) || echo unreadable && test -z "$text" && cat && echo empty; exit 0`},
		}))
		want(t, "output", out.String(), read)
	}
}

func TestInputThatWasNotKeptForbidsARestart(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "absent"))
	var out strings.Builder
	d := new(fakeDriver)
	err := Run(t.Context(), Config{
		Driver: d, IDs: []string{"a"}, Restarts: 3, Program: "sh", Args: []string{"-c", "cat; exit 1"},
		Stdin: strings.NewReader("all\n"), Stdout: &out,
	})
	want(t, "status", ExitStatus(err), 1)
	want(t, "output", out.String(), "a | all\n")
	want(t, "calls", d.history(), "start a, exit a, no more, wait")
}

func TestRecordedInputIsBounded(t *testing.T) {
	in := newInput(iotest.OneByteReader(strings.NewReader("12345")), true, nil).(*recordedInput)
	defer in.close()
	in.limit = 4
	file, stop, err := in.open()
	check(t, err)
	text, err := io.ReadAll(file)
	check(t, err)
	stop()
	want(t, "input", string(text), "12345")
	want(t, "it is spent, and its copy gone", in.replayErr() != nil && in.record == nil, true)
}

func TestBrokenInputIsNotTakenForItsEnd(t *testing.T) {
	err := Run(t.Context(), Config{Driver: new(fakeDriver), IDs: []string{"a"}, Program: "cat", Stdin: iotest.ErrReader(context.DeadlineExceeded)})
	want(t, "the error is the input's", errors.Is(err, context.DeadlineExceeded), true)
}
