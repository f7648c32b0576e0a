package launch

import "os"

var userSignals []os.Signal

// Windows has no signals with which chaos could freeze a task.
var freezeSignal, thawSignal os.Signal
