package launch

import "os"

var userSignals []os.Signal
