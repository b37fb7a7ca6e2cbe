package overlay

import (
	"bufio"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// binary writes git's patch that holds the whole new file. It streams, so any size will do.
func (d differ) binary(before, after side) error {
	oldID, oldErr := before.blobID()
	newID, newErr := after.blobID()
	if err := errors.Join(oldErr, newErr); err != nil {
		return err
	}
	d.printf("index %x..%x\nGIT binary patch\nliteral %d\n", oldID, newID, after.Size)
	lines := &base85Lines{out: d.out}
	deflater := zlib.NewWriter(lines)
	err := errors.Join(after.writeTo(deflater), deflater.Close(), lines.flush())
	d.printf("\n")
	return err
}

// blobID is the name that git gives to a file's content.
func (s side) blobID() ([]byte, error) {
	if s.Kind == "" {
		return make([]byte, sha1.Size), nil
	}
	id := sha1.New()
	_, _ = fmt.Fprintf(id, "blob %d\x00", s.Size)
	err := s.writeTo(id)
	return id.Sum(nil), err
}

// base85Lines writes git's base 85, in lines that each start with a letter for their length.
type base85Lines struct {
	out     *bufio.Writer
	pending []byte
}

const (
	lineLengths  = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	base85Digits = "0123456789" + lineLengths + "!#$%&()*+-;<=>?@^_`{|}~"
)

func (b *base85Lines) Write(data []byte) (int, error) {
	for i, char := range data {
		if b.pending = append(b.pending, char); len(b.pending) == len(lineLengths) {
			if err := b.flush(); err != nil {
				return i, err
			}
		}
	}
	return len(data), nil
}

func (b *base85Lines) flush() error {
	if len(b.pending) == 0 {
		return nil
	}
	line := append(b.out.AvailableBuffer(), lineLengths[len(b.pending)-1])
	for group := range slices.Chunk(b.pending, 4) {
		var padded [4]byte
		copy(padded[:], group)
		value := binary.BigEndian.Uint32(padded[:])
		for weight := uint32(85 * 85 * 85 * 85); weight > 0; weight /= 85 {
			line = append(line, base85Digits[value/weight%85])
		}
	}
	b.pending = b.pending[:0]
	_, err := b.out.Write(append(line, '\n'))
	return err
}
