package link

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestIdleSenderLearnsOfAShutLinkBeforeItReads(t *testing.T) {
	eachLink(t, func(t *testing.T, a, b end) {
		must(t, sendFrame(a, 0, 8, false))
		a.shut()
		if l := firstFlow(b.Link); l != nil {
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(l.socket), Events: unix.POLLRDHUP}}, -1)
			l.lastFrame = -idleTime
		}
		if sendFrame(b, 0, 8, false) == nil {
			t.Error("a frame was sent to a peer that had shut the link")
		}
		must(t, expectFrame(b, 0, 8))
	})
}
