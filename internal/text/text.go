// Package text checks names, and makes the phrases that messages share.
package text

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	// MaxName is the length in bytes of the longest name of a job, task, group or operator.
	MaxName = 128
	// maxText bounds an error's text as it travels.
	maxText = 4096
)

// CheckName refuses a name that could not be shown on one line of a log.
func CheckName(what, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("the %s is empty", what)
	case len(name) > MaxName:
		return fmt.Errorf("the %s %.20q... has %d bytes, and the limit is %d", what, name, len(name), MaxName)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return fmt.Errorf("the %s %q has a character that cannot be printed", what, name)
	}
	return nil
}

// CheckNames is CheckName for a list, which must also have no name twice.
func CheckNames(what string, names []string) error {
	seen := map[string]bool{}
	for _, name := range names {
		if err := CheckName(what, name); err != nil {
			return err
		}
		if seen[name] {
			return fmt.Errorf("the %s %q is listed twice", what, name)
		}
		seen[name] = true
	}
	return nil
}

// Safe makes any string fit to travel and to show on a terminal: bounded, valid
// UTF-8, and free of control characters other than newline and tab.
func Safe(s string) string {
	if len(s) > maxText {
		s = s[:maxText] + "..."
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return utf8.RuneError
		}
		return r
	}, s)
}

// FirstLine cuts off what follows a newline, such as the stack in a panic's text.
func FirstLine(s string) string {
	line, _, _ := strings.Cut(s, "\n")
	return line
}

// List joins the first few items, and counts the rest.
func List(items []string) string {
	const most = 5
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}

// Count returns a phrase such as "1 task" or "2 tasks".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Seconds returns a duration to the second, such as "12 s" or "5m0s".
func Seconds(d time.Duration) string {
	d = d.Round(time.Second)
	if d < 2*time.Minute {
		return fmt.Sprintf("%d s", d/time.Second)
	}
	return d.String()
}
