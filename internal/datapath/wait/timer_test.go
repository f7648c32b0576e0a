package wait

import (
	"testing"
	"time"
)

func TestSlowCallAmongUntimedOnesIsTimed(t *testing.T) {
	m := Timer{last: 100, untimed: 3}
	m.BeginCall()
	m.NoteValue(quickPayload)
	if took := m.EndCall(); took != 100 || m.untimed != 2 {
		t.Fatalf("after a quick call of %v: %+v", took, m)
	}
	m.BeginCall()
	m.NoteValue(quickPayload + 1)
	m.began -= time.Hour
	if took := m.EndCall(); took < time.Hour || m.untimed != 0 {
		t.Fatalf("after a slow call of %v: %+v", took, m)
	}
}
