package task

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/copse/copse/internal/member"
)

var errInjected = errors.New("an error injected by chaos")

// An injector fails one step's body each time that a launcher's chaos asks for it.
type injector struct {
	member.Observer
	pending atomic.Bool
}

// Body fails after the body has run, when its calls have results that must be discarded.
func (i *injector) Body(ctx context.Context, g *member.Group, body func(context.Context) error) error {
	err := i.Observer.Body(ctx, g, body)
	if err == nil && i.pending.Load() && i.pending.Swap(false) { // the load keeps the common case cheap
		return errInjected
	}
	return err
}
