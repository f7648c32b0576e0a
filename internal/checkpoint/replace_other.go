//go:build !unix

package checkpoint

import "os"

// Windows refuses to remove an open file, so it needs no lock. It cannot sync a
// folder.

func hold(*os.File)                {}
func removeUnlessHeld(path string) { _ = os.Remove(path) }
func syncDir(string) error         { return nil }
