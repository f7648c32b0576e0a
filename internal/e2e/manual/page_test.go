//go:build unix

package manual

import (
	"regexp"
	"slices"
	"strings"
)

// A block is a fenced one in a page.
type block struct {
	line                 int
	language, file, text string
}

var fence = regexp.MustCompile("(?ms)^```(\\w*) ?(\\S*)\n(.*?)^```$")

func blocksOf(page string) (blocks []block) {
	for _, at := range fence.FindAllStringSubmatchIndex(page, -1) {
		b := block{strings.Count(page[:at[0]], "\n") + 1, page[at[2]:at[3]], page[at[4]:at[5]], page[at[6]:at[7]]}
		if b.language == "go" && b.file == "" && packageMain.MatchString(b.text) {
			b.file = "main.go"
		}
		blocks = append(blocks, b)
	}
	return blocks
}

var packageMain = regexp.MustCompile(`(?m)^package main$`)

// A command is one in a console block, with the output that is shown for it.
type command struct{ line, output string }

func commandsOf(b block) (commands []command) {
	for _, text := range strings.Split("\n"+b.text, "\n$ ")[1:] {
		line, output, _ := strings.Cut(text, "\n")
		commands = append(commands, command{line, output})
	}
	return commands
}

var (
	logLine   = regexp.MustCompile(`^\d\d:\d\d:\d\d [A-Z]{3} `)
	taskLabel = regexp.MustCompile(`^\S+ +\| `)
)

// stableLines removes what differs from run to run: the log, and how tasks' lines interleave.
func stableLines(output string) []string {
	lines := slices.DeleteFunc(strings.Split(output, "\n"), func(line string) bool { return line == "" || logLine.MatchString(line) })
	slices.SortStableFunc(lines, func(a, b string) int { return strings.Compare(taskLabel.FindString(a), taskLabel.FindString(b)) })
	return lines
}
