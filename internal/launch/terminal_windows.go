package launch

import "os"

// newTerminalInput needs no relay, since any process of a console may read from it.
func newTerminalInput(file *os.File) input { return &directInput{file: file} }
