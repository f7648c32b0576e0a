//go:build unix

package launch

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// terminalPoll is how often a terminalInput looks whether it may read.
const terminalPoll = 50 * time.Millisecond

// A terminalInput passes on the lines that are typed. A task cannot read them for
// itself, since its process group is never the terminal's foreground.
type terminalInput struct{ fd int }

func newTerminalInput(file *os.File) input { return terminalInput{int(file.Fd())} }

func (t terminalInput) open() (*os.File, func(), error) { return feedPipe(t.feed) }
func (terminalInput) replayErr() error                  { return nil }
func (terminalInput) close()                            {}

func (t terminalInput) feed(ctx context.Context, w io.Writer) {
	line := make([]byte, 4096)
	for ctx.Err() == nil {
		// The wait is outside Read, which would stop a job that has gone to the background.
		if !t.awaitLine() || !t.isOurs() {
			select {
			case <-ctx.Done():
			case <-time.After(terminalPoll):
			}
			continue
		}
		n, err := unix.Read(t.fd, line)
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN) {
			continue
		}
		if n <= 0 {
			return // Ctrl-D, or a hangup
		}
		if _, err := w.Write(line[:n]); err != nil {
			return
		}
	}
}

// awaitLine uses select, since poll does not work on a terminal of macOS.
func (t terminalInput) awaitLine() bool {
	var readable unix.FdSet
	readable.Set(t.fd)
	timeout := unix.NsecToTimeval(int64(terminalPoll))
	n, err := unix.Select(t.fd+1, &readable, nil, nil, &timeout)
	return err == nil && n > 0
}

// isOurs reports whether what is typed is meant for this job. It is not in the background,
// nor while a pager at the end of the job's pipeline is reading single keys.
func (t terminalInput) isOurs() bool {
	own, _ := unix.Getpgid(0) // which cannot fail for this process
	// Only a controlling terminal has a foreground.
	if foreground, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP); err == nil && foreground != own {
		return false
	}
	mode, err := unix.IoctlGetTermios(t.fd, getTermios)
	return err != nil || mode.Lflag&unix.ICANON != 0
}
