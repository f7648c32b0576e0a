package gossip

import (
	"bytes"
	"io"
	"log"
	"sync"

	"github.com/rs/zerolog"
)

// A logGate passes memberlist's lines on until it is closed, since memberlist's
// timers outlive its shutdown.
type logGate struct {
	mu  sync.Mutex
	log zerolog.Logger
}

func (g *logGate) logger() *log.Logger {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.log.GetLevel() > zerolog.DebugLevel {
		return log.New(io.Discard, "", 0) // which does not even format
	}
	return log.New(g, "", 0)
}

func (g *logGate) Write(line []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.log.Debug().Msg(string(bytes.TrimSpace(line)))
	return len(line), nil
}

func (g *logGate) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.log = zerolog.Nop()
}
