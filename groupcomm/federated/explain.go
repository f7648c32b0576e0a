package federated

import (
	"errors"
	"fmt"

	"github.com/copse/copse/groupcomm/federated/table"
)

func (w *worker) logFailure(r Request, err error) {
	event := w.Log.Warn().Stringer("request", r).Err(err)
	if bad, ok := errors.AsType[*table.Error](err); ok && bad.Cell != "" {
		event.Str("cell", bad.Cell)
	}
	event.Msg("refused")
}

// A denial is the privacy rules' refusal.
type denial struct{ error }

// A redacted error has details for the site's log, and only its summary for the coordinator.
type redacted struct {
	error
	summary string
}

func (r redacted) Unwrap() error { return r.error }

// dataFree is for an error of package folder or table, which promise to quote no file.
func dataFree(err error) error { return redacted{err, err.Error()} }

const errShape = Refusal("the operands' shapes do not fit")

func refusef(format string, args ...any) Refusal { return Refusal(fmt.Sprintf(format, args...)) }

// explain returns what the coordinator may know of an error.
func explain(err error) *SiteError {
	if d, ok := errors.AsType[denial](err); ok {
		return &SiteError{Cause: d.Error(), Privacy: true}
	}
	if r, ok := errors.AsType[redacted](err); ok {
		return &SiteError{Cause: r.summary}
	}
	if r, ok := errors.AsType[Refusal](err); ok {
		return &SiteError{Cause: r.Error()}
	}
	return &SiteError{Cause: "it failed; the site's log says why"}
}
