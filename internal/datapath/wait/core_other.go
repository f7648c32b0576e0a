//go:build !linux

package wait

import "runtime"

func yield()           { runtime.Gosched() }
func moveToCore(Place) {}

// FirstCore returns the lowest core that the process may use.
func FirstCore() int { return 0 }
