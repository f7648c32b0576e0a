package launch

import (
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

// relayed returns all that is written while play uses a console.
func relayed(testRun func(c *console)) string {
	var out strings.Builder
	c := newConsole(&Config{Stdout: &out, Stderr: &out}, nil)
	testRun(c)
	c.close(nil)
	return out.String()
}

func TestRelay(t *testing.T) {
	long, labelled := strings.Repeat("x", 5*longLine), style{label: "a | ", bars: true}
	for _, tc := range []struct {
		name     string
		style    style
		crowded  bool // other tasks' lines have used up the memory
		in, want string
	}{
		{"nothing", labelled, false, "", ""},
		{"lines", labelled, false, "one\n\ntwo\r\n", "a | one\na | \na | two\r\n"},
		{"last line without newline", labelled, false, "one\ntwo", "a | one\na | two\n"},
		{"long line", labelled, false, long + "\ny\n", "a | " + long + "\na | y\n"},
		{"long line that is not held", labelled, true, long + "\ny\n", "a | " + long + "\na | y\n"},
		{"progress bar", labelled, false, "1\r2\r\n", "a | 1\ra | 2\r\n"},
		{"whole lines are cut between words", style{}, true, long[:longLine-4] + " n=0.25", long[:longLine-4] + " \nn=0.25"},
		{"and between updates", style{}, false, long[:longLine-7] + "\rn = 0.25", long[:longLine-7] + "\n\rn = 0.25"},
		{"unlabelled", style{bars: true}, false, long + "y\r\nz", long + "y\r\nz"},
		{"a log in JSON", style{jsonTask: "a"}, false, `{"n":12345678901234567890}` + "\n", `{"n":12345678901234567890,"task":"a"}` + "\n"},
		{"text among JSON", style{jsonTask: "a"}, false, "null\n{\"", `{"message":"null","task":"a"}` + "\n" + `{"message":"{\"","task":"a"}` + "\n"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := relayed(func(c *console) {
				if tc.crowded {
					c.held.Store(maxHeld)
				}
				c.relay(&c.stdout, tc.style).copy(iotest.HalfReader(strings.NewReader(tc.in)))
			})
			if got != tc.want {
				t.Errorf("got %d bytes, %.40q; want %d bytes, %.40q", len(got), got, len(tc.want), tc.want)
			}
		})
	}
}

func FuzzRelayDropsNothing(f *testing.F) {
	f.Add("one\r\n\rtwo\r", uint8(3))
	f.Add("\r\r\n\n", uint8(0))
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		got := relayed(func(c *console) {
			r := c.relay(&c.stdout, style{bars: true, prompts: true})
			for chunk := range slices.Chunk([]byte(text), int(size)+1) {
				r.add(chunk)
				r.mu.Lock()
				r.show()
				r.mu.Unlock()
			}
			r.copy(strings.NewReader(""))
			if held := c.held.Load(); held != 0 {
				t.Errorf("%d bytes still count as held", held)
			}
		})
		if got != text {
			t.Errorf("got %q", got)
		}
	})
}

func TestRelaysKeepLinesWhole(t *testing.T) {
	ids := TaskIDs(4)
	lineOf := func(id string) string { return strings.Repeat(id, 20000) + "\n" }
	out := relayed(func(c *console) {
		var relays sync.WaitGroup
		for _, id := range ids {
			in := iotest.HalfReader(strings.NewReader(strings.Repeat(lineOf(id), 5)))
			relays.Go(func() { c.relay(&c.stdout, style{label: id + " | ", bars: true, prompts: true}).copy(in) })
		}
		relays.Wait()
	})
	for _, id := range ids {
		if n := strings.Count(out, id+" | "+lineOf(id)); n != 5 {
			t.Errorf("%s has %d whole lines, want 5", id, n)
		}
	}
}

func TestUnfinishedLines(t *testing.T) {
	for _, tc := range []struct {
		name   string
		style  style
		writes []string // a second apart; "log" is a line of the launcher's log
		want   string
	}{
		{"a bar shows, and goes on", style{bars: true}, []string{"1\r", "2\r", "log", "3\n"}, "a | 1\ra | 2\nlog\na | \ra | 3\n"},
		{"a line that is ended for it", style{bars: true}, []string{"\r1", "log", "\n2\n"}, "a | \ra | 1\nlog\na | 2\n"},
		{"a prompt shows", style{bars: true, prompts: true}, []string{"name? ", "log"}, "a | name? \nlog\n"},
		{"among other tasks it stays whole", style{bars: true}, []string{"x = ", "log", "1\n"}, "log\na | x = 1\n"},
		{"so does all for a parser", style{}, []string{"\r0.", "log", "25\n"}, "log\na | \r0.25\n"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tc.style.label = "a | "
				got := relayed(func(c *console) {
					r, log := c.relay(&c.stdout, tc.style), c.stderr.cursor.Writer(c.stderr.w)
					for _, text := range tc.writes {
						if text == "log" {
							_, _ = io.WriteString(log, "log\n")
						} else {
							r.add([]byte(text))
						}
						time.Sleep(time.Second)
					}
					r.copy(strings.NewReader(""))
				})
				if got != tc.want {
					t.Errorf("got %q, want %q", got, tc.want)
				}
			})
		})
	}
}

func TestBacklogIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		c := newConsole(&Config{Stdout: writer}, func(error) {})
		r, b := c.relay(&c.stdout, style{}), c.stdout.backlog
		go r.copy(strings.NewReader(strings.Repeat(strings.Repeat("x", 999)+"\n", 2*maxCrashBacklog/1000)))
		for _, step := range []struct {
			rule  admission
			limit int
		}{{waitForRoom, maxBacklog}, {admitWithinLimit, maxCrashBacklog}} {
			r.admit(step.rule)
			synctest.Wait()
			if b.bytes < step.limit || b.bytes > step.limit+2*shortText {
				t.Errorf("%d bytes wait, and the limit is %d", b.bytes, step.limit)
			}
		}
		_ = reader.Close()
		c.close(nil)
	})
}
