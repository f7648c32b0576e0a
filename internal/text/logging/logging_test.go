package logging

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
)

func TestDetachedLogReadsAsTheOriginal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var direct, detached strings.Builder
		loggerTo := func(w io.Writer) zerolog.Logger {
			return zerolog.New(w).Level(zerolog.InfoLevel).With().Str("own", "field").Timestamp().Logger()
		}
		through, _ := Detach(loggerTo(&detached))
		for _, log := range []zerolog.Logger{loggerTo(&direct), through} {
			log.Debug().Msg("hidden")
			log.Warn().Str("z", "<\"").Uint64("a", 1<<63+1).Err(errors.New("oops")).Msg("two\nlines")
			log.Log().Send()
		}
		if direct.String() != detached.String() {
			t.Errorf("got:\n%swant:\n%s", &detached, &direct)
		}
	})
}

func TestUnreadLogIsBoundedAndTellsOfItsLoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		log, queue := Detach(zerolog.New(w))
		began, text := time.Now(), strings.Repeat("x", 1000)
		const lines = 3 * maxQueued / 1000
		for range lines {
			log.Info().Msg(text)
		}
		queue.Flush()
		if waited := time.Since(began); waited > flushTime+waitWindow/waitShare {
			t.Errorf("the writer waited for %v", waited)
		}
		go func() {
			<-queue.Drained()
			_ = w.Close()
		}()
		var kept []string
		for s := bufio.NewScanner(r); s.Scan(); {
			kept = append(kept, s.Text())
		}
		if last := kept[len(kept)-1]; len(kept) < lines/4 || len(kept) > lines/2 || !strings.Contains(last, "was dropped") {
			t.Errorf("%d of %d lines were kept, and the last is %.80s", len(kept), lines, last)
		}
	})
}
