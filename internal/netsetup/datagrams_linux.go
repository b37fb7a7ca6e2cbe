package netsetup

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"

	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// These are from the kernel's nfnetlink_log.h.
const (
	logPacket, logConfig                    = unix.NFNL_SUBSYS_ULOG << 8, unix.NFNL_SUBSYS_ULOG<<8 | 1
	configCommand, configMode, configQueued = 1, 2, 5
	commandBind, copyPacket                 = 1, 2
	packetPayload                           = 9
)

const (
	// copiedBytes is enough for the headers.
	copiedBytes = 128
	// logBufferSize is cut down to net.core.rmem_max.
	logBufferSize = 4 << 20
	// maxInOneGo is more than that buffer holds, and keeps a flood from holding Flush for ever.
	maxInOneGo = 16384
)

// LogDatagram is the part of a rule that tells a group's [DatagramLog] of a UDP packet. With no such log, it does nothing.
func LogDatagram(group uint16) []expr.Any {
	return append(ProtocolIs(unix.IPPROTO_UDP), &expr.Log{Key: 1 << unix.NFTA_LOG_GROUP, Group: group})
}

// JoinLog makes s the one reader of a group.
func (s Netlink) JoinLog(group uint16) error {
	err := s.Request(logConfig, 0, binary.BigEndian.AppendUint16([]byte{unix.AF_UNSPEC, unix.NFNETLINK_V0}, group),
		netlink.Attribute{Type: configCommand, Data: []byte{commandBind}},
		netlink.Attribute{Type: configMode, Data: []byte{0, 0, 0, copiedBytes, copyPacket, 0}},
		// Each is passed on before its sender hears of the refusal, so Flush misses none.
		netlink.Attribute{Type: configQueued, Data: []byte{0, 0, 0, 1}})
	if err != nil {
		return fmt.Errorf("cannot read nftables' log (kernel module nfnetlink_log): %w", err)
	}
	_ = unix.SetsockoptInt(int(s), unix.SOL_SOCKET, unix.SO_RCVBUF, logBufferSize) // with less, a burst is only cut shorter
	return nil
}

// A DatagramLog tells of the datagrams that a network's rules refuse. A nil one tells of none.
type DatagramLog struct {
	file *os.File

	mu    sync.Mutex // held while heard runs
	heard func(Datagram)
}

// NewDatagramLog takes ownership of a socket that has joined a group.
func NewDatagramLog(s Netlink) *DatagramLog {
	_ = unix.SetNonblock(int(s), true) // it fails only for a closed descriptor
	return &DatagramLog{file: os.NewFile(uintptr(s), "nflog")}
}

// Listen has heard called for each datagram, one at a time, until Close. Call it once.
func (l *DatagramLog) Listen(heard func(Datagram)) {
	if l == nil {
		return
	}
	l.mu.Lock()
	l.heard = heard
	l.mu.Unlock()
	if socket, err := l.file.SyscallConn(); err == nil {
		go socket.Read(func(fd uintptr) bool { //nolint:errcheck // it ends when the file is closed
			for l.read(fd) {
			}
			return false
		})
	}
}

// Flush returns once the listener has heard of all that was sent before the call.
func (l *DatagramLog) Flush() {
	if l == nil {
		return
	}
	if socket, err := l.file.SyscallConn(); err == nil {
		_ = socket.Control(func(fd uintptr) { // it fails after Close, which has flushed
			for left := maxInOneGo; left > 0 && l.read(fd); left-- {
			}
		})
	}
}

// read takes one message, and reports whether another may be waiting.
func (l *DatagramLog) read(fd uintptr) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.heard == nil {
		return false
	}
	buffer := replyBuffers.Get().(*replyBuffer)
	defer replyBuffers.Put(buffer)
	length, err := unix.Read(int(fd), buffer[:])
	if errors.Is(err, unix.ENOBUFS) {
		l.heard(Datagram{})
		return true
	} else if err != nil {
		return false
	}
	const headLength = 4
	messages, _ := syscall.ParseNetlinkMessage(buffer[:length]) // the kernel wrote it
	for _, message := range messages {
		if message.Header.Type != logPacket {
			continue
		}
		attributes, _ := netlink.UnmarshalAttributes(after(message.Data, headLength))
		for _, attribute := range attributes {
			if datagram, ok := parseDatagram(attribute.Data); ok && attribute.Type == packetPayload {
				l.heard(datagram)
			}
		}
	}
	return true
}

// Close flushes, and the listener hears nothing after it.
func (l *DatagramLog) Close() error {
	if l == nil {
		return nil
	}
	l.Flush()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.heard = nil
	go l.file.Close() // That can wait for milliseconds in the kernel.
	return nil
}
