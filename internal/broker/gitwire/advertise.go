package gitwire

import (
	"bufio"
	"errors"
	"io"
	"strings"
)

// pushCapabilities are those that GitHub and git's own server share.
const pushCapabilities = "report-status delete-refs side-band-64k quiet atomic ofs-delta"

// NoRefs is what a fetch from an empty repository is told.
const NoRefs = "001e# service=git-upload-pack\n" + flush + flush

// AdvertiseForPush turns a fetch's list of refs (protocol version 0) into a
// push's. Servers show the latter only to those who may write, and git needs it
// before it says what it wants to push.
func AdvertiseForPush(to io.Writer, fetch io.Reader) error {
	in, out := bufio.NewReader(fetch), bufio.NewWriter(to)
	for _, want := range []string{"# service=git-upload-pack", ""} {
		if line, err := readPacket(in); err != nil || strings.TrimSuffix(line, "\n") != want {
			return errors.New("the server sent no list of refs")
		}
	}
	// A failed write is remembered, and Flush returns it.
	_, _ = out.WriteString(packet("# service=git-receive-pack\n") + flush)
	format, idLength, isFirst := "sha1", 40, true
	send := func(ref string) {
		if isFirst {
			ref += "\x00" + pushCapabilities + " object-format=" + format
		}
		isFirst = false
		_, _ = out.WriteString(packet(ref + "\n"))
	}
	for {
		line, err := readPacket(in)
		if err != nil {
			return err
		}
		if line == "" {
			break
		}
		ref, capabilities, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\x00")
		if strings.Contains(capabilities, "object-format=sha256") {
			format, idLength = "sha256", 64
		}
		id, name, _ := strings.Cut(ref, " ")
		if isObjectID(id) && ValidRef(name) && !strings.HasPrefix(name, "refs/pull/") {
			send(ref)
		}
	}
	if isFirst {
		send(strings.Repeat("0", idLength) + " capabilities^{}")
	}
	_, _ = out.WriteString(flush)
	return out.Flush()
}
