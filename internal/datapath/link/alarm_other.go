//go:build !linux

package link

// An alarm ends a sleep without ending a link. Only Linux has one, and so only there are links kept.
type alarm []watch

func newAlarm() alarm   { return nil }
func (alarm) set() bool { return false }
func (alarm) reset()    {}
