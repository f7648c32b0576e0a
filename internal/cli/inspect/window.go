package inspect

import (
	"fmt"
	"strings"
	"time"

	"github.com/copse/copse/internal/cli/app"
)

// parseWindow returns the bounds that --since and --until give, where either may be empty.
// A local time includes all of its day, minute or second, since that is how times are shown.
func parseWindow(since, until string, now time.Time) (from, to time.Time, err error) {
	from, _, err = parseMoment(since, now)
	if err != nil {
		return from, to, app.FlagErrorf("since", "%v", err)
	}
	to, layout, err := parseMoment(until, now)
	switch {
	case err != nil:
		return from, to, app.FlagErrorf("until", "%v", err)
	case layout == time.DateOnly:
		to = to.AddDate(0, 0, 1).Add(-time.Millisecond)
	case strings.HasSuffix(layout, ":04"):
		to = to.Add(time.Minute - time.Millisecond)
	case strings.HasSuffix(layout, ":05") && !strings.Contains(until, "."):
		to = to.Add(time.Second - time.Millisecond)
	}
	if strings.HasPrefix(layout, "15") && to.Before(from) {
		to = to.AddDate(0, 0, 1) // as in a window that has yet to close
	}
	return from, to, nil
}

// parseMoment reads a time without a date as its most recent occurrence.
func parseMoment(text string, now time.Time) (t time.Time, layout string, err error) {
	var ago app.Span
	switch {
	case text == "":
		return time.Time{}, "", nil
	case text == "now":
		return now, "", nil
	case ago.Set(text) == nil:
		return now.Add(-time.Duration(ago)), "", nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateTime, "2006-01-02 15:04", time.DateOnly, time.TimeOnly, "15:04"} {
		t, err = time.ParseInLocation(layout, text, now.Location())
		if err != nil {
			continue
		}
		if strings.HasPrefix(layout, "15") {
			t = time.Date(now.Year(), now.Month(), now.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), now.Location())
			if t.After(now) {
				t = t.AddDate(0, 0, -1)
			}
		}
		return t, layout, nil
	}
	return t, "", fmt.Errorf("is %q, and must be how long ago, such as 2h or 3d, or a time, such as 03:00, 2026-05-17 or 2026-05-17T03:00:00Z", text)
}
