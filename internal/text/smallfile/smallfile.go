// Package smallfile reads a file that a user names and that must be small, such as a
// secret or a key. A wrong name, such as /dev/zero, is then an error and fills no memory.
package smallfile

import (
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize"
)

// Read returns all of a file, which may be a pipe, unless it has more than limit bytes.
func Read(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("%s is larger than the limit, %s", path, humanize.IBytes(uint64(limit)))
	}
	return data, err
}
