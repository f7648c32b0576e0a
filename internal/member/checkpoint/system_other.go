//go:build !unix

package checkpoint

// Windows gives no time of change beside that of modification, and cannot sync a folder.

func changeTime(string) int64 { return 0 }
func syncDir(string) error    { return nil }
