package link

import "golang.org/x/sys/unix"

// An alarm ends a sleep without ending a link. It is an eventfd, or empty if there was none to be had.
type alarm []watch

func newAlarm() alarm {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil
	}
	return alarm{{socket: socket(fd)}}
}

// set ends every sleep until the next reset. It reports whether it could.
func (a alarm) set() bool {
	if a == nil {
		return false
	}
	_, err := unix.Write(int(a[0].socket), []byte{1, 7: 1}) // not 0 in either byte order
	return err == nil
}

func (a alarm) reset() {
	if a != nil {
		_, _ = unix.Read(int(a[0].socket), make([]byte, 8)) // it fails if the alarm is not set
	}
}
