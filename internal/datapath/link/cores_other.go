//go:build !linux

package link

func firstCore() int { return 0 }
