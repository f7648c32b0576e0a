// Package wire holds the control plane's messages, and their conversions to the
// types that users see.
package wire

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/copse/copse/topology"
)

const (
	// MaxName is the length in bytes of the longest name of a job, task, group
	// or operator.
	MaxName = 128
	// MaxMessage bounds a control message. The largest version fits.
	MaxMessage = 16 << 20
	// maxText bounds an error's text as it travels.
	maxText = 4096
)

// CheckName refuses a name that could not be shown on one line of a log.
func CheckName(what, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("the %s is empty", what)
	case len(name) > MaxName:
		return fmt.Errorf("the %s %.20q... has %d bytes, and the limit is %d", what, name, len(name), MaxName)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return fmt.Errorf("the %s %q has a character that cannot be printed", what, name)
	}
	return nil
}

// Text makes any string fit to travel and to show on a terminal: bounded, valid
// UTF-8, and free of control characters other than newline and tab.
func Text(s string) string {
	if len(s) > maxText {
		s = s[:maxText] + "..."
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return utf8.RuneError
		}
		return r
	}, s)
}

// NewCause returns a cause that is about the given tasks.
func NewCause(kind Kind, tasks []string, format string, args ...any) *Cause {
	return &Cause{Kind: kind, Tasks: tasks, Text: Text(fmt.Sprintf(format, args...))}
}

// NewDeparture says that a task is gone.
func NewDeparture(id string, reason topology.Reason, detail string) *Departure {
	return &Departure{Id: id, Reason: Reason(reason), Detail: Text(detail)}
}

// Why returns the departure's reason.
func (d *Departure) Why() topology.Reason { return topology.Reason(d.GetReason()) }

// Public returns the departure as users see it.
func (d *Departure) Public() topology.Departure {
	return topology.Departure{ID: d.GetId(), Reason: d.Why(), Detail: d.GetDetail()}
}

// Public returns the changes as users see them.
func (c *Changes) Public() topology.Changes {
	changes := topology.Changes{Joined: append([]string(nil), c.GetJoined()...)}
	for _, d := range c.GetLeft() {
		changes.Left = append(changes.Left, d.Public())
	}
	return changes
}

// Public returns the version as users see it.
func (v *Version) Public(group string) *topology.Topology {
	t := &topology.Topology{
		Group:   group,
		Version: v.Number,
		Leader:  v.Leader,
		Members: make([]topology.Member, len(v.Seats)),
		Shape:   topology.Shape{Flat: v.Rules.GetFlat(), FanOut: int(v.Rules.GetFanOut())},
	}
	for rank, s := range v.Seats {
		t.Members[rank] = topology.Member{ID: s.Peer.GetId(), Incarnation: s.Peer.GetIncarnation(), Host: s.Peer.GetHost()}
	}
	return t
}

// List joins the first few items.
func List(items []string) string {
	const most = 5
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}
