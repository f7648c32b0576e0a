package driver_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/copse/copse/driver"
	"github.com/copse/copse/internal/protocol/record"
	"github.com/copse/copse/internal/transport/environ"
	"github.com/copse/copse/internal/transport/handshake"
)

func TestStrangersAreDroppedAndTheJobGoesOn(t *testing.T) {
	t.Parallel()
	d := start(t, driver.Config{Tasks: 2})
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", d.Address())
		check(t, err)
		t.Cleanup(func() { conn.Close() })
		check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		return conn
	}
	wantDropped := func(name string, conn net.Conn) {
		// A reset is a drop too.
		if n, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) || n > 64 {
			t.Errorf("%s: got %d bytes and %v, want at most a greeting and a refusal", name, n, err)
		}
	}
	silent := dial()
	check(t, dial().Close())
	for name, opening := range map[string][]byte{
		"an HTTP line":     []byte("GET / HTTP/1.1\r\n\r\n"),
		"a huge length":    bytes.Repeat([]byte{0xff}, 16),
		"another protocol": append([]byte("copse\x00\xff\xff"), make([]byte, 24)...),
	} {
		conn := dial()
		_, err := conn.Write(opening)
		check(t, err)
		wantDropped(name, conn)
	}
	err := runTask(limited(t), environ.ForTask(record.Process{ID: "a"}, d.Job(), d.Address(), "sixteen other bytes", ""), meet)
	wantError(t, err, handshake.ErrRefused, "differ in job name or secret")

	runJob(t, d, meet, "a", "b")
	check(t, d.Wait(t.Context()))
	wantDropped("silence", silent)
}
