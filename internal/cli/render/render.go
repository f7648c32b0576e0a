// Package render turns a job's status and history into text for a terminal, or for
// Graphviz. Whatever a task or a user has written is shown as text, with no control characters.
package render

import (
	"fmt"
	"strings"
	"time"
	"unicode"

	"charm.land/lipgloss/v2"
)

// The terminal's own palette suits both its light and its dark themes.
var (
	plain = lipgloss.NewStyle()
	bold  = plain.Bold(true)
	faint = plain.Faint(true)
	good  = plain.Foreground(lipgloss.Green)
	warn  = plain.Foreground(lipgloss.Yellow)
	bad   = plain.Foreground(lipgloss.Red)
)

// Line makes any text one line that a terminal only shows.
func Line(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// lines applies Line to each line of a text, and indents it.
func lines(indent, text string) string {
	var b strings.Builder
	for line := range strings.SplitSeq(strings.TrimRight(text, "\n"), "\n") {
		rest := strings.TrimLeft(line, "\t")
		b.WriteString(indent + line[:len(line)-len(rest)] + Line(rest) + "\n")
	}
	return b.String()
}

// A cell is text that has yet to be made safe, and its style.
type cell struct {
	lipgloss.Style
	text string
	// lead comes before the text. It holds no user's text, and so is safe already.
	lead string
}

func styled(style lipgloss.Style, text string) cell { return cell{Style: style, text: text} }

func (c cell) String() string {
	text := c.Render(Line(c.text))
	if c.lead != "" {
		return faint.Render(c.lead) + text
	}
	return text
}

func cells(style lipgloss.Style, texts ...string) (row []cell) {
	for _, text := range texts {
		row = append(row, styled(style, text))
	}
	return row
}

// table lines up rows. A row's last cell may be as wide as it likes.
func table(indent string, rows [][]cell) string {
	var widths []int
	for _, row := range rows {
		for i, c := range row[:len(row)-1] {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], lipgloss.Width(c.lead+Line(c.text)))
		}
	}
	var b strings.Builder
	for _, row := range rows {
		line, gap := indent, 0
		for i, c := range row {
			if c.lead+c.text != "" {
				line, gap = line+strings.Repeat(" ", gap)+c.String(), 0
			}
			if i < len(row)-1 && widths[i] > 0 {
				gap += widths[i] - lipgloss.Width(c.lead+Line(c.text)) + 2
			}
		}
		b.WriteString(line + "\n")
	}
	return b.String()
}

// Table lines up rows of plain text.
func Table(texts [][]string) string {
	var rows [][]cell
	for _, row := range texts {
		rows = append(rows, cells(plain, row...))
	}
	return table("", rows)
}

func duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < 10*time.Second:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0f s", d.Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	}
	return fmt.Sprintf("%.1f h", d.Hours())
}

func local(t time.Time) string { return t.Local().Format(time.DateTime) }

// stateStyle returns the style for the state of a job, a group, a member or a run.
func stateStyle(state string) lipgloss.Style {
	switch state {
	case "running", "succeeded", "completed":
		return good
	case "computing", "calling", "ended":
		return plain
	case "forming", "regrouping", "waiting", "stopped", "unknown", "interrupted", "not started":
		return warn
	}
	return bad
}
