// Package gitwire reads and answers the parts of git's smart HTTP protocol that a push uses.
package gitwire

import (
	"errors"
	"fmt"
	"io"
	"strconv"
)

const (
	headerSize = 4
	maxPacket  = 65520
	flush      = "0000"
)

// readPacket reads exactly one packet. A flush comes back as the empty string.
func readPacket(r io.Reader) (string, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return "", errors.New("it ends too early")
	}
	size, err := strconv.ParseUint(string(header[:]), 16, 16)
	if err != nil || size != 0 && size <= headerSize || size > maxPacket {
		return "", errors.New("a packet has a bad length")
	}
	if size == 0 {
		return "", nil
	}
	payload := make([]byte, size-headerSize)
	if _, err := io.ReadFull(r, payload); err != nil {
		return "", errors.New("it ends inside a packet")
	}
	return string(payload), nil
}

func packet(payload string) string {
	return fmt.Sprintf("%04x%s", len(payload)+headerSize, payload)
}
