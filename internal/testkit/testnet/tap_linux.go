package testnet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The kernel copies the start of each packet into a ring before the far side's
// own stack sees it, so a bulk transfer costs little and fills no socket buffer.
const (
	frameSize  = 512 // holds the headers and the longest DNS question
	frameCount = 32768
	blockSize  = 1 << 16
	drainEvery = 20 * time.Millisecond
)

var tap struct {
	sync.Mutex
	socket  int
	ring    []byte
	next    int
	dropped int
}

func startTap(link int) (err error) {
	if tap.socket, err = unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0); err != nil {
		return fmt.Errorf("opening a packet socket: %w", err)
	}
	layout := unix.TpacketReq{Block_size: blockSize, Block_nr: frameSize * frameCount / blockSize, Frame_size: frameSize, Frame_nr: frameCount}
	everyProtocol := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	if err := errors.Join(
		unix.SetsockoptInt(tap.socket, unix.SOL_PACKET, unix.PACKET_VERSION, unix.TPACKET_V2),
		unix.SetsockoptInt(tap.socket, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1),
		unix.SetsockoptTpacketReq(tap.socket, unix.SOL_PACKET, unix.PACKET_RX_RING, &layout),
		unix.Bind(tap.socket, &unix.SockaddrLinklayer{Protocol: everyProtocol, Ifindex: link}),
	); err != nil {
		return fmt.Errorf("setting up the packet ring: %w", err)
	}
	if tap.ring, err = unix.Mmap(tap.socket, 0, frameSize*frameCount, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
		return fmt.Errorf("mapping the packet ring: %w", err)
	}
	go func() {
		for range time.Tick(drainEvery) {
			drainTap()
		}
	}()
	return nil
}

// drainTap records the packets that have arrived. It returns how many have ever
// been lost, or -1 if nothing is recorded.
func drainTap() (dropped int) {
	tap.Lock()
	defer tap.Unlock()
	if tap.ring == nil {
		return -1
	}
	for ; ; tap.next = (tap.next + 1) % frameCount {
		frame := tap.ring[tap.next*frameSize:][:frameSize]
		header := (*unix.Tpacket2Hdr)(unsafe.Pointer(&frame[0]))
		if atomic.LoadUint32(&header.Status)&unix.TP_STATUS_USER == 0 {
			break
		}
		recordPacket(frame[header.Net:][:header.Snaplen], int(header.Len))
		atomic.StoreUint32(&header.Status, unix.TP_STATUS_KERNEL)
	}
	if stats, err := unix.GetsockoptTpacketStats(tap.socket, unix.SOL_PACKET, unix.PACKET_STATISTICS); err != nil {
		tap.dropped++
	} else {
		tap.dropped += int(stats.Drops)
	}
	return tap.dropped
}
