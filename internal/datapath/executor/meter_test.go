package executor

import (
	"testing"
	"time"
)

func TestSlowCallAmongUntimedOnesIsTimed(t *testing.T) {
	m := meter{last: 100, untimed: 3}
	m.begin()
	m.move(quickPayload)
	if m.end(); m.Time != 100 || m.untimed != 2 {
		t.Fatalf("after a quick call: %+v", m)
	}
	m.begin()
	m.move(quickPayload + 1)
	m.began -= time.Hour
	if m.end(); m.Time < time.Hour || m.untimed != 0 {
		t.Fatalf("after a slow call: %+v", m)
	}
}
