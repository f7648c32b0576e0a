package launch

import "os"

// A pipe is the reading end of a task's output. No process can leave the
// task's job object, so the pipe ends by itself once that is closed.
type pipe struct{ file *os.File }

func (*pipe) finish() {}

func (p *pipe) Read(b []byte) (int, error) { return p.file.Read(b) }
