//go:build !linux

package wait

func cpuQuota(string) int { return noQuota }
