package launch

import "io"

// Guard does nothing on Windows, where job objects end a dead launcher's tasks.
func Guard(io.Reader) {}

type guard struct{}

func startGuard([]string, string) (*guard, error) { return &guard{}, nil }

func (*guard) stop() {}
