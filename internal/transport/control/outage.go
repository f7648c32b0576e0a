package control

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/copse/copse/internal/protocol/wire"
)

// DefaultPatience is how long a task waits for its driver, and a group for its
// minimum, unless they are told otherwise.
const DefaultPatience = 10 * time.Minute

// outageCheck is how often a task that needs its driver looks at an outage.
const outageCheck = time.Second

// An outage is a time without a stream. The zero outage is none.
type outage struct {
	since  time.Time
	cause  error
	logged bool
}

// A LostError says that the driver stayed out of reach for a whole patience.
type LostError struct {
	For   time.Duration
	Cause error
}

func (e *LostError) Error() string {
	return fmt.Sprintf("the driver has been out of reach for %v: %v", e.For, e.Cause)
}

// await receives from a channel that needs the driver in order to be ready. It
// gives a *LostError once the driver has been unreachable for the patience,
// counted from the start of the need at the earliest.
func await[T any](ctx context.Context, c *Client, ready <-chan T, need time.Time, patience time.Duration) (value T, err error) {
	check := time.NewTicker(min(outageCheck, patience))
	defer check.Stop()
	for err == nil {
		select {
		case value = <-ready:
			return value, nil
		case <-ctx.Done():
			err = ctx.Err()
		case <-check.C:
			err = c.checkOutage(need, patience)
		}
	}
	return value, err
}

// Await waits for news that needs the driver. It gives a *LostError as await does.
func (c *Client) Await(ctx context.Context, news <-chan struct{}, need time.Time, patience time.Duration) error {
	_, err := await(ctx, c, news, need, patience)
	return err
}

func (c *Client) checkOutage(need time.Time, patience time.Duration) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	o := &c.outage
	if o.since.IsZero() {
		return nil
	}
	if min(time.Since(o.since), time.Since(need)) >= patience {
		return &LostError{patience, o.cause}
	}
	if !o.logged {
		o.logged = true
		c.log.Warn().Err(o.cause).Msgf("the driver is out of reach; waiting for it for up to %v", patience)
	}
	return nil
}

// Connected reports whether the driver is within reach, as far as is known.
func (c *Client) Connected() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.outage.since.IsZero()
}

func (c *Client) beginOutage(cause error) {
	c.mu.Lock()
	// Telling of every failed redial would keep restarting their waits.
	var listeners []Listener
	if c.outage.since.IsZero() {
		c.outage.since, listeners = time.Now(), slices.Collect(maps.Values(c.listeners))
	}
	c.outage.cause = cause
	c.mu.Unlock()
	for _, l := range listeners {
		l.Disconnected()
	}
}

func (c *Client) endOutage(welcome *wire.Welcome) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.job = cmp.Or(c.job, welcome.GetJob())
	if c.outage.logged {
		c.log.Info().Msg("reached the driver")
	}
	c.outage = outage{}
	select {
	case <-c.welcomed:
	default:
		close(c.welcomed)
	}
}
