// Package groupcomm is what a task's code calls: a [Group], and the operators
// that move and combine values within it. A task gets its group from package
// task.
//
// # Operators
//
// An operator is made once, with a name, and called any number of times.
//
//	[Broadcast]      the root's value goes to all
//	[Reduce]         all values, combined, go to the root
//	[Scatter]        the root's items are shared out
//	[Gather]         all values, by rank, go to the root
//	[AllReduce]      all values, combined, go to all
//	[AllGather]      all values, by rank, go to all
//	[ReduceScatter]  all slices are combined, and the result is shared out
//	[AllToAll]       each member has a value for every member
//
// The first four have a root, and two forms. With Do, every member makes the
// same call and the root takes part like any other. With Send and Receive, the
// root only coordinates: it adds nothing to a reduce or gather, and keeps no
// share of a scatter. All members must use the same form.
//
// # Calls
//
// Members make the same calls in the same order, one at a time, from any
// goroutine. Members that differ get [ErrMismatch].
//
// A call succeeds on every surviving member or fails on all of them. [Group.Step]
// extends that to several calls, and [Group.Round] repeats a step until no
// death or departure gets in its way. After a failure, every call fails until
// [Group.UpdateTopology] has run.
//
// A call never changes its input, and touches no buffer after it returns. A
// destination's old contents are replaced; a numeric slice reuses its capacity,
// and grows when it must. After an error its contents are unspecified. A retry
// needs the input and the shared state whole, so a destination that overlaps
// either is refused. That cannot be seen of a number, string or struct, which is
// passed as a copy: inside a Round, do not write Do(ctx, &x, x).
//
// # Giving up
//
// Cancelling a call's context takes the member out of the group for good, and
// the others see [ErrTopologyChanged]. A deadline, or an error or panic in a
// body, codec or reducer, only aborts the step: that member gets its own
// error, and the others [ErrAborted].
//
// # Limits
//
// A value has at most 32 GiB, and a name 128 bytes of printable text.
package groupcomm
