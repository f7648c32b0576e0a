package task

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"syscall"

	"github.com/copse/copse/groupcomm"
	"github.com/copse/copse/history"
	"github.com/copse/copse/internal/protocol/fault"
	"github.com/copse/copse/internal/protocol/wire"
	"github.com/copse/copse/topology"
)

// Work that wraps one of these in its error has the outcome of that name, as in
// fmt.Errorf("%w: line %d has no label", task.ErrDataSource, n).
var (
	// ErrInvalidArgument is also what [Task.Open] gives for an input that is missing.
	ErrInvalidArgument = errors.New("invalid argument")
	// ErrDataSource is also what a failed read of an [Input] gives.
	ErrDataSource = errors.New("data source error")
	// ErrIO is implied by the errors of packages os and net, and by those that say
	// that the task has lost touch: groupcomm.ErrDriverLost and ErrExpelled.
	ErrIO = errors.New("I/O error")
)

// An outcomeError reads as it is, and also matches the sentinel of its outcome.
type outcomeError struct{ error, sentinel error }

func (e outcomeError) Error() string   { return e.error.Error() }
func (e outcomeError) Unwrap() []error { return []error{e.error, e.sentinel} }

// A Result is how a run ended.
type Result struct {
	Outcome history.Outcome
	// Err is nil if the run completed. If it was interrupted, Err is why.
	Err error
}

// ExitStatus returns the status with which [Main] exits. Those from 64 to 75 are
// as in sysexits.h.
//
//	0    completed
//	1    computation error
//	64   invalid argument
//	65   data source error
//	69   group failure
//	74   I/O error
//	75   not started
//	143  interrupted, or 130 if that was by SIGINT
func (r Result) ExitStatus() int {
	if signal, ok := errors.AsType[interruption](r.Err); ok && r.Outcome == history.Interrupted {
		return 128 + int(signal.Signal)
	}
	if status, ok := exitStatuses[r.Outcome]; ok {
		return status
	}
	return 1
}

var exitStatuses = map[history.Outcome]int{
	history.Completed:       0,
	history.InvalidArgument: 64,
	history.DataSourceError: 65,
	history.GroupFailure:    69,
	history.IOError:         74,
	history.NotStarted:      75,
	history.Interrupted:     128 + int(syscall.SIGTERM),
}

// resultOf judges work that had the context, and returned the error.
func resultOf(ctx context.Context, err error) Result {
	switch {
	case ctx.Err() != nil:
		return Result{history.Interrupted, context.Cause(ctx)}
	case err == nil || errors.Is(err, groupcomm.ErrFinished):
		return Result{Outcome: history.Completed}
	case errors.Is(err, ErrInvalidArgument):
		return Result{history.InvalidArgument, err}
	case errors.Is(err, ErrDataSource):
		return Result{history.DataSourceError, err}
	case errors.Is(err, ErrIO) || errors.Is(err, groupcomm.ErrDriverLost) || errors.Is(err, groupcomm.ErrExpelled) ||
		hasType[*fs.PathError](err) || hasType[*os.LinkError](err) || hasType[*os.SyscallError](err) || hasType[*net.OpError](err):
		return Result{history.IOError, err}
	case isGroupFailure(err):
		return Result{history.GroupFailure, err}
	}
	return Result{history.ComputationError, err}
}

// isGroupFailure reports whether an error only tells of what befell a group. A mismatch
// is a fault of the program that all members run.
func isGroupFailure(err error) bool {
	_, echo := fault.Echo(err)
	return echo != nil && !hasType[fault.Both](err) && !errors.Is(err, groupcomm.ErrMismatch) && echo.Kind != wire.Kind_KIND_REFUSED
}

func hasType[E error](err error) bool { return errors.As(err, new(E)) }

// message returns the result as the driver takes it.
func (r Result) message(id string) *wire.Outcome {
	outcome := &wire.Outcome{Result: string(r.Outcome)}
	switch r.Outcome {
	case history.Completed:
		outcome.Departure = wire.NewDeparture(id, topology.Finished, "")
	case history.Interrupted:
		outcome.Departure = wire.NewDeparture(id, topology.Interrupted, r.Err.Error())
	default:
		outcome.Departure = wire.NewDeparture(id, topology.Failed, r.Err.Error())
		outcome.Group, outcome.Echo = fault.Echo(r.Err)
		outcome.Permanent = fault.IsPermanent(r.Err)
	}
	return outcome
}
