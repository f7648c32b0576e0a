// Package logging makes the logger of a Copse process.
package logging

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/rs/zerolog"
)

// New returns a logger that writes to w. The format is "text" or "json", and the
// level is zerolog's name for one. Empty strings mean text and info.
func New(w *os.File, format, level string) (zerolog.Logger, error) {
	least, err := zerolog.ParseLevel(cmp.Or(level, "info"))
	if err != nil {
		return zerolog.Nop(), fmt.Errorf("unknown log level %q: choose debug, info, warn or error", level)
	}
	log := zerolog.New(w)
	switch format {
	case "json":
	case "", "text":
		plain := !isatty.IsTerminal(w.Fd()) || os.Getenv("NO_COLOR") != ""
		log = log.Output(zerolog.ConsoleWriter{Out: w, NoColor: plain, TimeFormat: time.TimeOnly})
	default:
		return zerolog.Nop(), fmt.Errorf("unknown log format %q: choose text or json", format)
	}
	return log.Level(least).With().Timestamp().Logger(), nil
}
