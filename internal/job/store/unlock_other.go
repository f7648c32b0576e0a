//go:build !unix

package store

import "os"

// unlock has nothing to do where closing a file is enough.
func unlock(*os.File) {}
