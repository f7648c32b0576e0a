//go:build cluster && linux

package hosts

import (
	"fmt"
	"math"
	"strconv"
	"testing"
)

// large is a size beside which control and headers count for little.
const large = 12 << 20

var largeFlag = strconv.Itoa(large)

// checkBytes compares a count with a multiple of large.
func (h *host) checkBytes(what string, count, want float64) {
	t, got := h.lab.t, count/large
	t.Helper()
	t.Logf("%s, %s: %.3f times the size", h.name, what, got)
	if math.Abs(got-want) > 0.1 {
		t.Errorf("want %.3f", want)
	}
}

func TestBroadcastEntersEachHostOnce(t *testing.T) {
	l := newLab(t, 4)
	succeed(l.run("-n 3", stepper, "-broadcast", largeFlag)...)
	for i, h := range l.hosts {
		in, _ := h.traffic("eth0")
		h.checkBytes("in", in, float64(min(i, 1)))
		within, _ := h.traffic("lo")
		h.checkBytes("loopback", within, 0)
	}
}

func TestAllReduceSendsTheLeast(t *testing.T) {
	t.Parallel()
	for _, hosts := range []int{3, 4} {
		t.Run(fmt.Sprint(hosts, " hosts"), func(t *testing.T) {
			l := newLab(t, hosts)
			succeed(l.run("-n 2", stepper, "-allreduce", largeFlag)...)
			for _, h := range l.hosts {
				_, out := h.traffic("eth0")
				h.checkBytes("out", out, 2*float64(hosts-1)/float64(hosts))
				within, _ := h.traffic("lo")
				h.checkBytes("loopback", within, 0)
			}
		})
	}
}

// This shows that loopback is silent in the tests above because memory is shared.
func TestTCPWithinAHostIsCounted(t *testing.T) {
	l := newLab(t, 2)
	succeed(l.run("-n 2 --link tcp", stepper, "-broadcast", largeFlag)...)
	within, _ := l.hosts[1].traffic("lo")
	l.hosts[1].checkBytes("loopback", within, 1)
}

func TestNamesakesUseTCP(t *testing.T) {
	l := newLab(t, 2)
	for _, h := range l.hosts {
		h.sh("hostname twin")
	}
	succeed(l.run("-n 2", stepper, "-broadcast", largeFlag)...)
	in, _ := l.hosts[1].traffic("eth0")
	l.hosts[1].checkBytes("in", in, 1)
}
