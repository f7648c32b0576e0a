//go:build unix

package launch

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

// pipeCapacity is the most that a pipe holds, even if a task has enlarged it.
const pipeCapacity = 1 << 20

// A pipe is the reading end of a task's output. A daemon that left the task's
// process group can hold the other end for ever, so after finish the output
// ends with what the pipe already holds.
type pipe struct {
	file *os.File
	late int // bytes read since finish
}

func (p *pipe) finish() {
	_ = p.file.SetReadDeadline(time.Now()) // pipes support deadlines
}

func (p *pipe) Read(b []byte) (int, error) {
	n, err := p.file.Read(b)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	conn, err := p.file.SyscallConn()
	if err != nil {
		return 0, err
	}
	// The descriptor does not block: an empty pipe is an error.
	err = conn.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), b) })
	if err != nil || n <= 0 || p.late >= pipeCapacity {
		return 0, io.EOF
	}
	p.late += n
	return n, nil
}
