package driver

import (
	"errors"
	"net"
	"syscall"
	"time"
)

const (
	// launchersWord is how long a probe waits for a launcher, which can tell not
	// only that a process has ended but how.
	launchersWord = 25 * time.Millisecond
	firstProbe    = 250 * time.Microsecond
	slowestProbe  = time.Second
	// refusedOnWindows is WSAECONNREFUSED.
	refusedOnWindows = syscall.Errno(10061)
)

// probe tries the port of a run that has no stream, until it has one again. A
// refusal is proof that its process is gone. The caller holds mu.
func (d *Driver) probe(r *run) {
	if r.probing || d.life.Err() != nil {
		return
	}
	r.probing = true
	pause := firstProbe
	if r.start != nil {
		pause = launchersWord
	}
	d.running.Go(func() {
		for refused, again := false, true; ; pause = min(2*pause, slowestProbe) {
			d.tell(func(j *job) {
				missing := !r.connected && j.runs[r.Peer.Incarnation] == r
				if missing && refused {
					j.bury(r)
				}
				again = missing && !refused
				r.probing = again
			})
			if !again {
				return
			}
			select {
			case <-d.life.Done():
				return
			case <-time.After(pause):
			}
			refused = d.refuses(r.Peer.Address)
		}
	})
}

func (d *Driver) refuses(address string) bool {
	conn, err := (&net.Dialer{Timeout: slowestProbe}).DialContext(d.life, "tcp", address)
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, refusedOnWindows)
}
