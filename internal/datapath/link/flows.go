package link

import (
	"context"
	"errors"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxFlows bounds the connections of one link. Four flows of a cloud's 5 Gbit/s
	// carry what one core can encrypt.
	maxFlows = 4
	// maxExtraFlows bounds the connections of an endpoint that are not their link's first.
	maxExtraFlows = 32
	// bundleTime is how long a flow waits for the first of its bundle, whose handshake it may overtake.
	bundleTime = 2 * time.Second
)

// A flowSet has a bit for each of some flows.
type flowSet uint64

func (s flowSet) has(flow int) bool { return s>>flow&1 == 1 }
func (s flowSet) size() int         { return bits.OnesCount64(uint64(s)) }

// after returns the next flow in turn. The set must have the first.
func (s flowSet) after(flow int) int {
	if later := s >> (flow + 1); later != 0 {
		return flow + 1 + bits.TrailingZeros64(uint64(later))
	}
	return 0
}

// flows holds the connections of a bundle. The end that dialled the first dials the
// others in the background, once a large frame has gone either way. No call waits for
// them, and a link does without those that fail to open.
//
// Each end sends an empty frame on a new flow once it can read from it, and deals
// to the flow only when it has the other end's.
type flows struct {
	endpoint *Endpoint
	id       uint64
	// dial is nil at the end that accepts, and once it has been started.
	dial      func(ctx context.Context, flow int) (Link, error)
	stopDials context.CancelFunc
	dialer    sync.WaitGroup
	confirmed flowSet // those whose empty frame has come

	mu     sync.Mutex // for changes to links, and for isShut
	links  [maxFlows]atomic.Pointer[tcpLink]
	isShut bool
}

// bundle makes a TCP link the first flow of the bundle with the given id, unless that is 0.
func (e *Endpoint) bundle(l Link, id uint64, dial func(context.Context, int) (Link, error)) Link {
	first, isTCP := l.(*tcpLink)
	if !isTCP || id == 0 {
		return l
	}
	f := &flows{endpoint: e, id: id, dial: dial, stopDials: func() {}, confirmed: 1}
	f.links[0].Store(first)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.bundles[id] = f
	close(e.newBundle)
	e.newBundle = make(chan struct{})
	return &bundle{first: first, flows: f}
}

// awaitBundle returns the flows of a bundle, or nil.
func (e *Endpoint) awaitBundle(ctx context.Context, id uint64) *flows {
	ctx, cancel := context.WithTimeout(ctx, bundleTime)
	defer cancel()
	for {
		e.mu.Lock()
		f, newBundle := e.bundles[id], e.newBundle
		e.mu.Unlock()
		if f != nil {
			return f
		}
		select {
		case <-newBundle:
		case <-ctx.Done():
			return nil
		}
	}
}

// addFlow gives a connection to its bundle, or closes it.
func (e *Endpoint) addFlow(ctx context.Context, id uint64, flow int, l Link) error {
	f := e.awaitBundle(ctx, id)
	if tcp, isTCP := l.(*tcpLink); !isTCP || f == nil || !f.add(flow, tcp) {
		l.close()
		return errors.New("a flow that no link takes")
	}
	return nil
}

func (f *flows) add(flow int, l *tcpLink) (added bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.isShut || flow >= maxFlows || f.at(flow) != nil {
		return false
	}
	if f.endpoint.extraFlows.Add(1) <= maxExtraFlows {
		added, _ = l.Send(&Header{}, nil, false) // a new socket has room
	}
	if added {
		f.links[flow].Store(l)
	} else {
		f.endpoint.extraFlows.Add(-1)
	}
	return added
}

func (f *flows) at(flow int) *tcpLink { return f.links[flow].Load() }

func (f *flows) all(yield func(*tcpLink) bool) {
	for flow := range maxFlows {
		if l := f.at(flow); l != nil && !yield(l) {
			return
		}
	}
}

// open returns the flows that this end has. The lock makes it include one whose empty
// frame has just been sent.
func (f *flows) open() (set flowSet) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for flow := range maxFlows {
		if f.at(flow) != nil {
			set |= 1 << flow
		}
	}
	return set
}

// confirm reports whether the other end's empty frame has come on an open flow.
func (f *flows) confirm(flow int) (bool, error) {
	if !f.confirmed.has(flow) {
		if ok, err := f.at(flow).Next(new(Header)); !ok || err != nil {
			return false, err
		}
		f.confirmed |= 1 << flow
	}
	return true, nil
}

// widen is called for each large frame, and returns the flows that both ends have.
func (f *flows) widen() flowSet {
	if dial := f.dial; dial != nil {
		var ctx context.Context
		ctx, f.stopDials = context.WithCancel(context.Background())
		f.dial = nil
		f.dialer.Go(func() {
			for flow := 1; flow < maxFlows && f.endpoint.extraFlows.Load() < maxExtraFlows; flow++ {
				if l, err := dial(ctx, flow); err != nil || f.endpoint.addFlow(ctx, f.id, flow, l) != nil {
					return
				}
			}
		})
	}
	for flow := range maxFlows {
		if f.at(flow) != nil {
			_, _ = f.confirm(flow) // one that the other end did not take stays unused
		}
	}
	return f.confirmed
}

func (f *flows) shut() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.isShut = true
	for l := range f.all {
		l.shut()
	}
}

func (f *flows) close() {
	f.endpoint.mu.Lock()
	delete(f.endpoint.bundles, f.id)
	f.endpoint.mu.Unlock()
	f.shut()
	f.stopDials()
	f.dialer.Wait()
	f.endpoint.extraFlows.Add(int32(1 - f.open().size()))
	for l := range f.all {
		l.close()
	}
}
