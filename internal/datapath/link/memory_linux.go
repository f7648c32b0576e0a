package link

import (
	"errors"
	"fmt"
	"math/bits"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// listenLocal listens on an abstract Unix socket, which leaves no file behind.
func listenLocal(incarnation uint64) (net.Listener, error) {
	return net.Listen("unix", fmt.Sprintf("@copse-%016x", incarnation))
}

// offerMemory makes a link's memory and sends it over conn. It is a memfd, so
// it is freed when both ends are gone, however they go.
func offerMemory(conn net.Conn, piece int) (Link, error) {
	fd, err := unix.MemfdCreate("copse-link", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	defer func() { _ = unix.Close(fd) }()
	if err := unix.Ftruncate(fd, int64(segmentSize(piece))); err != nil {
		return nil, os.NewSyscallError("ftruncate", err)
	}
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK); err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	if _, _, err := conn.(*net.UnixConn).WriteMsgUnix(doorbell, unix.UnixRights(fd), nil); err != nil {
		return nil, err
	}
	return mapMemory(conn, fd, true)
}

// acceptMemory is the other side of offerMemory.
func acceptMemory(conn net.Conn) (Link, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, n, flags, _, err := conn.(*net.UnixConn).ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	if flags&unix.MSG_CTRUNC != 0 && n == 0 { // the kernel had no descriptor to give it
		return nil, os.NewSyscallError("recvmsg", unix.EMFILE)
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) != 1 {
		return nil, errors.New("no shared memory came with the link")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	for _, fd := range fds {
		defer func() { _ = unix.Close(fd) }()
	}
	if err != nil || len(fds) != 1 {
		return nil, errors.New("no shared memory came with the link")
	}
	return mapMemory(conn, fds[0], false)
}

func mapMemory(conn net.Conn, fd int, dialer bool) (Link, error) {
	// Memory that could shrink would turn a read into a crash.
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 {
		return nil, errors.New("the link's shared memory is not sealed")
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return nil, os.NewSyscallError("fstat", err)
	}
	piece := (stat.Size - 2*int64(ringSize)) / piecesInSegment
	if piece < minPiece || piece > maxPiece || bits.OnesCount64(uint64(piece)) != 1 {
		return nil, fmt.Errorf("the link's shared memory has the odd size %d", stat.Size)
	}
	memory, err := unix.Mmap(fd, 0, segmentSize(int(piece)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	unmap := func() { _ = unix.Munmap(memory) }
	s, err := detach(conn)
	if err != nil {
		unmap()
		return nil, err
	}
	return newSHMLink(s, memory, dialer, unmap), nil
}
