package link

import (
	"errors"
	"fmt"
	"math/bits"
	"net"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// listenLocal listens on an abstract Unix socket, which leaves no file behind. It
// fails if the process could not make the memory for a link.
func listenLocal(incarnation uint64) (net.Listener, error) {
	fd, memory, err := newMemory(os.Getpagesize())
	if err != nil {
		return nil, err
	}
	closeDescriptor(fd)
	unmap(memory)
	return net.Listen("unix", fmt.Sprintf("@copse-%016x", incarnation))
}

// newMemory makes and maps memory that can be shared. It is a memfd, so it is
// freed when all who have it are gone, however they go.
func newMemory(size int) (fd int, memory []byte, err error) {
	if fd, err = unix.MemfdCreate("copse-link", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING); err != nil {
		return 0, nil, os.NewSyscallError("memfd_create", err)
	}
	err = os.NewSyscallError("ftruncate", unix.Ftruncate(fd, int64(size)))
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
		err = os.NewSyscallError("fcntl", err)
	}
	if err == nil {
		memory, err = mapMemory(fd, size, unix.PROT_READ|unix.PROT_WRITE)
	}
	if err != nil {
		closeDescriptor(fd)
	}
	return fd, memory, err
}

func mapMemory(fd, size, protection int) ([]byte, error) {
	memory, err := unix.Mmap(fd, 0, size, protection, unix.MAP_SHARED)
	return memory, os.NewSyscallError("mmap", err)
}

func unmap(memory []byte)    { _ = unix.Munmap(memory) }
func closeDescriptor(fd int) { _ = unix.Close(fd) }

// offerMemory makes a link's memory and sends it over conn.
func offerMemory(conn net.Conn, piece int) (Link, error) {
	fd, memory, err := newMemory(segmentSize(piece))
	if err != nil {
		return nil, err
	}
	defer closeDescriptor(fd)
	if _, _, err := conn.(*net.UnixConn).WriteMsgUnix(doorbell, unix.UnixRights(fd), nil); err != nil {
		unmap(memory)
		return nil, err
	}
	return adoptMemory(conn, memory, true)
}

// acceptMemory is the other side of offerMemory.
func acceptMemory(conn net.Conn) (Link, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, n, flags, _, err := conn.(*net.UnixConn).ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	fd, err := descriptorIn(control[:n], flags)
	if err != nil {
		return nil, err
	}
	defer closeDescriptor(fd)
	size, err := sealedSize(fd)
	if err != nil {
		return nil, err
	}
	piece := (size - 2*int64(ringSize)) / piecesInSegment
	if piece < minPiece || piece > maxPiece || bits.OnesCount64(uint64(piece)) != 1 {
		return nil, fmt.Errorf("the link's shared memory has the odd size %d", size)
	}
	memory, err := mapMemory(fd, segmentSize(int(piece)), unix.PROT_READ|unix.PROT_WRITE)
	if err != nil {
		return nil, err
	}
	return adoptMemory(conn, memory, false)
}

func adoptMemory(conn net.Conn, memory []byte, dialer bool) (Link, error) {
	s, err := detach(conn)
	if err != nil {
		unmap(memory)
		return nil, err
	}
	return newSHMLink(s, memory, dialer, func() { unmap(memory) }), nil
}

// descriptorIn returns the one descriptor that came with a message.
func descriptorIn(control []byte, flags int) (int, error) {
	if flags&unix.MSG_CTRUNC != 0 && len(control) == 0 { // the kernel had no descriptor to give it
		return 0, os.NewSyscallError("recvmsg", unix.EMFILE)
	}
	var fds []int
	if messages, err := unix.ParseSocketControlMessage(control); err == nil && len(messages) == 1 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	if len(fds) == 1 {
		return fds[0], nil
	}
	for _, fd := range fds {
		closeDescriptor(fd)
	}
	return 0, errors.New("no shared memory came with the link")
}

// sealedSize refuses memory that could shrink, which would turn a read into a crash.
func sealedSize(fd int) (int64, error) {
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 {
		return 0, errors.New("the link's shared memory is not sealed")
	}
	var stat unix.Stat_t
	err = unix.Fstat(fd, &stat)
	return stat.Size, os.NewSyscallError("fstat", err)
}

// sendDescriptor sends a doorbell that carries fd, and reports whether it could.
func sendDescriptor(s socket, fd int) bool {
	return unix.Sendmsg(int(s), doorbell, unix.UnixRights(fd), nil, unix.MSG_NOSIGNAL) == nil
}

// receiveOutbox reads doorbells, and maps the outbox that came with them, if one did.
func receiveOutbox(s socket) (doorbells int, memory []byte, err error) {
	var data [16]byte
	var control struct {
		unix.Cmsghdr
		_ [2]int32
	}
	vector := unix.Iovec{Base: &data[0]}
	vector.SetLen(len(data))
	message := unix.Msghdr{Iov: &vector, Iovlen: 1, Control: (*byte)(unsafe.Pointer(&control))}
	message.SetControllen(int(unsafe.Sizeof(control)))
	// unix.Recvmsg would allocate.
	n, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, uintptr(s), uintptr(unsafe.Pointer(&message)), unix.MSG_CMSG_CLOEXEC)
	switch {
	case errno == unix.EAGAIN || errno == unix.EINTR:
		return 0, nil, nil
	case errno != 0 || n == 0:
		return 0, nil, errClosed
	case message.Controllen == 0 && message.Flags&unix.MSG_CTRUNC == 0:
		return int(n), nil, nil
	}
	fd, err := descriptorIn(slices.Clone(unsafe.Slice(message.Control, message.Controllen)), int(message.Flags))
	if err != nil {
		return 0, nil, err
	}
	defer closeDescriptor(fd)
	if size, err := sealedSize(fd); err != nil || size != outboxSize {
		return 0, nil, errors.New("the other end's outbox is not sealed, or has an odd size")
	}
	memory, err = mapMemory(fd, outboxSize, unix.PROT_READ)
	return int(n), memory, err
}
