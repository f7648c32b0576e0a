package app

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const day = 24 * time.Hour

// A Span is a flag for a time that may be given in days, such as 30d.
type Span time.Duration

// Type names the value in the help.
func (s *Span) Type() string { return "duration" }

func (s *Span) String() string {
	if d := time.Duration(*s); d%day != 0 {
		return d.String()
	}
	return fmt.Sprintf("%dd", time.Duration(*s)/day)
}

// Set parses the flag.
func (s *Span) Set(text string) error {
	d, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		var days float64
		days, err = strconv.ParseFloat(number, 64)
		if days < math.MaxInt64/float64(day) {
			d = time.Duration(days * float64(day))
		}
	}
	if err != nil || d <= 0 {
		return errors.New("it must be a time of more than 0, such as 90m, 2h or 30d")
	}
	*s = Span(d)
	return nil
}

// A Size is a flag for a number of bytes, such as 64MiB.
type Size int64

// Type names the value in the help.
func (s *Size) Type() string   { return "size" }
func (s *Size) String() string { return humanize.IBytes(uint64(*s)) }

// Set parses the flag.
func (s *Size) Set(text string) error {
	const least = 64 << 10 // a smaller number probably lacks its unit
	n, err := humanize.ParseBytes(text)
	if err != nil || n < least || n > math.MaxInt64 || strings.Contains(text, ",") {
		return errors.New("it must be a size of at least 64KiB, such as 500MB or 1.5GiB")
	}
	*s = Size(n)
	return nil
}
