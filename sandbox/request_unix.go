//go:build unix

package sandbox

import (
	"bufio"
	"encoding/binary"
	"io"
)

// A setup tells init how to finish a Linux sandbox.
type setup struct {
	Backend  Backend
	Plan     Plan   // without the command
	Console  string // the host's path of the terminal, if there is one
	Expected []expectation
	Folders  []string // to open for the host
	Devices  []string // the nodes among the mounts
	Masked   []string // the host's sockets in the view
}

// An expectation is what init must find at a path once the mounts are made.
type expectation struct {
	Path          string
	Device, Inode uint64 // zero for a mask
	ReadOnly      bool
}

// A launch is the first thing on a command's own socket.
type launch struct {
	Prefix, Command, Env []string
	Dir                  string
	Mark                 uint64
	IsMain               bool
	Extra                []uint64 // the numbers of the extra files, rising
}

// A launch comes with files: the streams, the extra ones, and perhaps a terminal.
const streams = 3

func (l launch) terminalIndex() int { return streams + len(l.Extra) }

// A request passes each of its fields through a wire, which either reads or
// writes it. JSON would mangle arguments that are not UTF-8, and gob took a
// millisecond of each launch. Both ends are the same program, and init trusts the host.
type request interface{ pass(w *wire) }

func (s *setup) pass(w *wire) {
	passText(w, &s.Backend)
	passText(w, &s.Console)
	passText(w, &s.Plan.Hostname)
	passFlag(w, &s.Plan.AllSockets)
	passFlag(w, &s.Plan.NestedNamespaces)
	passList(w, &s.Plan.Sockets, passText)
	passList(w, &s.Folders, passText)
	passList(w, &s.Devices, passText)
	passList(w, &s.Masked, passText)
	passList(w, &s.Plan.Mounts, func(w *wire, m *Mount) {
		passText(w, &m.Kind)
		passText(w, &m.Content)
		for _, path := range []*string{&m.Path, &m.Source, &m.Upper, &m.Work} {
			passText(w, path)
		}
	})
	passList(w, &s.Plan.Watched, func(w *wire, each *Watch) {
		passText(w, &each.Path)
		passFlag(w, &each.Essential)
	})
	passList(w, &s.Expected, func(w *wire, e *expectation) {
		passText(w, &e.Path)
		w.passNumber(&e.Device)
		w.passNumber(&e.Inode)
		passFlag(w, &e.ReadOnly)
	})
}

func (l *launch) pass(w *wire) {
	for _, list := range []*[]string{&l.Prefix, &l.Command, &l.Env} {
		passList(w, list, passText)
	}
	passText(w, &l.Dir)
	w.passNumber(&l.Mark)
	passFlag(w, &l.IsMain)
	passList(w, &l.Extra, (*wire).passNumber)
}

func sendRequest(init io.Writer, sent request) error {
	var w wire
	sent.pass(&w)
	_, err := init.Write(w.written)
	return err
}

func receiveRequest(host *bufio.Reader, received request) error {
	w := wire{source: host}
	received.pass(&w)
	return w.err
}

type wire struct {
	source  *bufio.Reader // nil when writing
	written []byte
	err     error
}

func (w *wire) passNumber(number *uint64) {
	if w.source == nil {
		w.written = binary.AppendUvarint(w.written, *number)
	} else if w.err == nil {
		*number, w.err = binary.ReadUvarint(w.source)
	}
}

// passLength reports whether the length was read, so that the caller has to make room.
func (w *wire) passLength(held int) (length uint64, isRead bool) {
	length = uint64(held)
	w.passNumber(&length)
	return length, w.source != nil && w.err == nil
}

func passFlag(w *wire, flag *bool) {
	held := 0
	if *flag {
		held = 1
	}
	if value, isRead := w.passLength(held); isRead {
		*flag = value == 1
	}
}

func passText[Text ~string | ~[]byte](w *wire, text *Text) {
	if length, isRead := w.passLength(len(*text)); isRead {
		content := make([]byte, length)
		_, w.err = io.ReadFull(w.source, content)
		*text = Text(content)
	} else if w.source == nil {
		w.written = append(w.written, *text...)
	}
}

func passList[Item any](w *wire, list *[]Item, passItem func(*wire, *Item)) {
	if length, isRead := w.passLength(len(*list)); isRead {
		*list = make([]Item, length)
	}
	for i := range *list {
		passItem(w, &(*list)[i])
	}
}
