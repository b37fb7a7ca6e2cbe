package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/egressbox/egressbox/internal/unixsock"
)

const (
	maxHeldNotices = 200 // for the next command; the middle ones are dropped, and a line says so
	lockTimeout    = 10 * time.Second
)

// An Entry is an owner's hold on its record and socket.
type Entry struct {
	registry Registry
	id       string
	lock     *flock.Flock
	listener *net.UnixListener

	mu       sync.Mutex
	record   *os.File
	infoSize int64
	held     []string
}

// Register lists a sandbox, whatever its name.
func (r Registry) Register(info Info) (_ *Entry, err error) {
	if err := os.MkdirAll(string(r), 0o700); err != nil {
		return nil, err
	}
	e := &Entry{registry: r, id: info.ID, lock: flock.New(r.path(info.ID, recordSuffix))}
	defer func() {
		if err != nil {
			e.Close()
		}
	}()
	if err := e.lock.Lock(); err != nil {
		return nil, err
	}
	if e.listener, err = unixsock.Listen(r.path(info.ID, socketSuffix)); err != nil {
		return nil, err
	}
	if e.record, err = os.OpenFile(e.lock.Path(), os.O_WRONLY|os.O_APPEND, 0); err != nil {
		return nil, err
	}
	line, err := json.Marshal(info)
	if err != nil {
		return nil, err
	}
	e.infoSize = int64(len(line) + 1)
	_, err = e.record.Write(append(line, '\n'))
	return e, err
}

// Claim is [Registry.List] and [Registry.Register], unless the name is in use or too many are live.
func (r Registry) Claim(info Info) (*Entry, []Ended, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	lock := flock.New(filepath.Join(string(r), "lock"))
	defer lock.Close()
	err := os.MkdirAll(string(r), 0o700)
	if err == nil {
		_, err = lock.TryLockContext(ctx, time.Millisecond)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("cannot list the sandbox in %s: %w; set XDG_STATE_HOME to a folder that you can write", r, err)
	}
	alive, ended, err := r.List()
	switch other := slices.IndexFunc(alive, func(other Info) bool { return other.Name == info.Name || other.ID == info.Name }); {
	case err != nil:
		return nil, ended, err
	case other >= 0 && info.Name != "":
		return nil, ended, fmt.Errorf("the name %q is in use; choose another, or end that sandbox with: egressbox stop %s", info.Name, alive[other].ID)
	case len(alive) >= maxSandboxes:
		return nil, ended, fmt.Errorf("%d sandboxes are live, and %d is the most; see egressbox ps, and stop one", len(alive), maxSandboxes)
	}
	entry, err := r.Register(info)
	return entry, ended, err
}

// Accept returns the next caller that is the same user, and is in no sandbox. It fails only after Close.
func (e *Entry) Accept() (*Conn, error) {
	for {
		conn, err := e.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return nil, err
		} else if err != nil {
			time.Sleep(50 * time.Millisecond) // until a descriptor is free
			continue
		}
		caller := &Conn{socket: conn}
		if err = errors.Join(unixsock.CheckPeer(conn, os.Geteuid()), unixsock.CheckNotSandboxed(e.listener, conn)); err == nil {
			return caller, nil
		}
		_ = caller.Send(Message{Done: &Done{Error: "refused: " + err.Error()}}) // it fits in the buffer
		caller.Close()
	}
}

// Hold keeps a notice for the next caller, or for the next command if the sandbox ends first.
func (e *Entry) Hold(notice string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.held) == maxHeldNotices {
		// The last are those of the clean-up, so the middle goes.
		e.held = slices.Replace(e.held, maxHeldNotices/4, 3*maxHeldNotices/4, "some notices were dropped, because no command came to show them")
		e.store(e.held)
	}
	e.held = append(e.held, notice)
	_ = json.NewEncoder(e.record).Encode(notice) // on a full disk, memory still has it
}

func (e *Entry) store(notices []string) {
	_ = e.record.Truncate(e.infoSize) // at worst a notice is shown twice
	for _, notice := range notices {
		_ = json.NewEncoder(e.record).Encode(notice)
	}
}

// Take returns the notices that were held, and forgets them.
func (e *Entry) Take() (notices []string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if notices, e.held = e.held, nil; len(notices) > 0 {
		e.store(nil)
	}
	return notices
}

// Close leaves the record only if it holds notices.
func (e *Entry) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.listener != nil {
		os.Remove(e.registry.path(e.id, socketSuffix))
		e.listener.Close()
	}
	if len(e.held) == 0 {
		os.Remove(e.lock.Path())
	}
	e.record.Close()
	e.lock.Close()
}
