package inspect

import (
	"testing"
	"time"
)

func TestWindowIsReadAsPeopleTypeIt(t *testing.T) {
	zone := time.FixedZone("east", 2*3600)
	now := time.Date(2026, 5, 17, 3, 0, 0, 0, zone)
	for _, tc := range [][4]string{
		{"2h", "90m", "2026-05-17 01:00:00", "2026-05-17 01:30:00"},
		{"1.5d", "now", "2026-05-15 15:00:00", "2026-05-17 03:00:00"},
		{"02:30", "03:30", "2026-05-17 02:30:00", "2026-05-17 03:30:59.999"},
		{"23:00", "01:00:30", "2026-05-16 23:00:00", "2026-05-17 01:00:30.999"},
		{"2026-05-01", "2026-05-01", "2026-05-01 00:00:00", "2026-05-01 23:59:59.999"},
		{"2026-05-01 03:00", "2026-05-01T03:00:00.25Z", "2026-05-01 03:00:00", "2026-05-01 05:00:00.25"},
	} {
		from, to, err := parseWindow(tc[0], tc[1], now)
		const layout = time.DateTime + ".999"
		if err != nil || from.In(zone).Format(layout) != tc[2] || to.In(zone).Format(layout) != tc[3] {
			t.Errorf("%q: got %v to %v, %v", tc, from, to, err)
		}
	}
	for _, text := range []string{"01/02/2026", "3", "-2h", "NaNd", "1e99d"} {
		if _, _, err := parseWindow(text, "", now); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}
