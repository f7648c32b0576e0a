package wait

import (
	"slices"
	"testing"
	"time"
)

func TestBackoffGrowsOnlyWhileTheCoreStaysBusy(t *testing.T) {
	const ms = time.Millisecond
	var s yieldBackoff
	backoff := func(before time.Duration) time.Duration {
		s.extend(before, before+3*ms)
		return s.until - (before + 3*ms)
	}
	backoffs := []time.Duration{backoff(time.Second)}
	for range 4 {
		backoffs = append(backoffs, backoff(s.until+ms))
	}
	backoffs = append(backoffs, backoff(s.until+time.Second))
	if want := []time.Duration{2 * ms, 8 * ms, 32 * ms, 128 * ms, 128 * ms, 2 * ms}; !slices.Equal(backoffs, want) {
		t.Errorf("the backoffs are %v, want %v", backoffs, want)
	}
}

func TestMembersTurnsAreNoReasonToBackOff(t *testing.T) {
	const slice = 3 * time.Millisecond
	for _, c := range []struct {
		place     Place
		bytes     int
		explained bool
	}{
		{Place{Members: 8, Cores: 2}, 0, false},
		{Place{Members: 8, Cores: 2}, 256 << 10, false},
		{Place{Members: 8, Cores: 2}, 4 << 20, true},
		{Place{Members: 1000, Cores: 2}, 0, true},
	} {
		if limit := yieldLimit(c.place, c.bytes); (limit >= slice) != c.explained {
			t.Errorf("%+v: the limit is %v", c, limit)
		}
	}
}
