// Copse runs jobs whose tasks use collective operations. See copse --help.
package main

import (
	"os"

	"github.com/copse/copse/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
