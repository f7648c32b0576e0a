//go:build !linux

package executor

import "runtime"

func yield()         { runtime.Gosched() }
func moveHome(Place) {}
