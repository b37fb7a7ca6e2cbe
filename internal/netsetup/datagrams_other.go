//go:build !linux

package netsetup

// A DatagramLog cannot be had on this system, so it is always nil.
type DatagramLog struct{}

func (*DatagramLog) Listen(func(Datagram)) {}
func (*DatagramLog) Flush()                {}
func (*DatagramLog) Close() error          { return nil }
