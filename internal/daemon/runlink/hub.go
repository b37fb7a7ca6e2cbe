package runlink

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/unixsock"
	"github.com/egressbox/egressbox/policy"
)

const (
	maxRuns = 2048
	// A run that looks for serve holds its lock for an instant.
	lockTimeout  = 200 * time.Millisecond
	acceptPause  = 50 * time.Millisecond
	writeTimeout = 5 * time.Second
)

// errRunning says that this user already has a serve.
var errRunning = errors.New("egressbox serve is already running")

// An Observer hears what runs tell the hub. Its methods must not wait, nor call the hub.
type Observer interface {
	// Connected reports whether somebody is there to answer a question.
	Connected() bool
	Decided(approvals.Sandbox, Decision)
	Judged(approvals.Sandbox, Command)
	Asked(approvals.Question)
	// Withdrawn says that a question is no longer open, for whatever reason.
	Withdrawn(id string)
	Settled(Outcome)
}

// Metrics counts what runs tell the hub. It is an interface so that a program
// that only joins serve does not link Prometheus.
type Metrics interface {
	RecordRepeated(event policy.Event, times int)
	Connections(delta int)
	Transferred(sent, received int64)
	Dialed(took time.Duration)
	Dropped(count int)
	Sandboxes(delta int)
	Pending(delta int)
	Settled(kind, answer string, waited time.Duration)
}

// A Sandbox is a run that is linked now, with what it has told this hub.
type Sandbox struct {
	approvals.Sandbox
	StartedAt   time.Time `json:"startedAt"`
	Connections int       `json:"connections"`
	Allowed     int       `json:"allowed"`
	Blocked     int       `json:"blocked"`
	Sent        int64     `json:"sentBytes"`
	Received    int64     `json:"receivedBytes"`
}

// A Hub is serve's end of the link. There is one for each state folder.
type Hub struct {
	stateDir    string
	uid         int
	lock        *flock.Flock
	listener    *net.UnixListener
	metrics     Metrics
	observer    Observer
	workers     sync.WaitGroup
	listingWait time.Duration // listingTimeout, but for tests

	mu        sync.Mutex // protects the runs' fields too; never held across I/O
	runs      map[*run]bool
	questions questionTable
	answers   int         // in all runs
	closed    atomic.Bool // set under mu
}

// A run is one connection to the hub.
type run struct {
	conn    duplexConn
	gone    chan struct{}
	greeted bool
	sandbox Sandbox
	serial  int
	waiting map[int]chan<- error // by the request's serial
	answers map[string]approvals.Remembered

	presenceMu    sync.Mutex // keeps an older state from overtaking a newer one
	toldConnected bool
}

// Listen takes over the socket in stateDir and accepts runs until Close. It
// fails with errRunning if another hub has it.
func Listen(stateDir string, metrics Metrics, observer Observer) (*Hub, error) {
	return listenAs(stateDir, metrics, observer, os.Geteuid())
}

func listenAs(stateDir string, metrics Metrics, observer Observer, uid int) (*Hub, error) {
	lock, err := lockState(stateDir)
	if err != nil {
		return nil, err
	}
	h := &Hub{
		stateDir: stateDir, uid: uid, lock: lock, metrics: metrics, observer: observer,
		listingWait: listingTimeout, runs: map[*run]bool{}, questions: newQuestionTable(),
	}
	if err = h.removeFiles(); err == nil {
		h.listener, err = unixsock.Listen(filepath.Join(stateDir, socketName))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot make the socket for runs in %s: %w", stateDir, err), lock.Close())
	}
	h.workers.Go(h.accept)
	return h, nil
}

func lockState(stateDir string) (*flock.Flock, error) {
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the state folder: %w", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	lock := flock.New(filepath.Join(stateDir, lockName))
	_, err := lock.TryLockContext(ctx, lockTimeout/20)
	if errors.Is(err, context.DeadlineExceeded) {
		if address, err := ServeAddress(stateDir); err == nil {
			return nil, fmt.Errorf("%w at %s; use that one, or stop it first", errRunning, address)
		}
		return nil, fmt.Errorf("%w; use that one, or stop it first", errRunning)
	}
	return lock, err
}

func (h *Hub) removeFiles() error {
	for _, name := range []string{socketName, announcementName, legacyProxyName} {
		if err := os.Remove(filepath.Join(h.stateDir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Close lets go of the runs, which carry on, and withdraws the announced address.
func (h *Hub) Close() error {
	h.mu.Lock()
	again := h.closed.Swap(true)
	for linked := range h.runs {
		linked.conn.Close()
	}
	h.mu.Unlock()
	if again {
		return nil
	}
	err := h.listener.Close()
	h.workers.Wait()
	return errors.Join(err, h.removeFiles(), h.lock.Close())
}

// Sandboxes returns the active runs, oldest first.
func (h *Hub) Sandboxes() []Sandbox {
	sandboxes := []Sandbox{}
	h.mu.Lock()
	for linked := range h.runs {
		if linked.isActive() {
			sandboxes = append(sandboxes, linked.sandbox)
		}
	}
	h.mu.Unlock()
	slices.SortFunc(sandboxes, func(a, b Sandbox) int { return cmp.Or(a.StartedAt.Compare(b.StartedAt), cmp.Compare(a.ID, b.ID)) })
	return sandboxes
}

func (h *Hub) accept() {
	for {
		conn, err := h.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(acceptPause) // out of descriptors, which passes
			continue
		}
		if unixsock.CheckPeer(conn, h.uid) != nil || !h.admit(conn) {
			conn.Close()
		}
	}
}

// admit starts listening to a run. One in this process takes no descriptor, so no limit refuses it.
func (h *Hub) admit(conn duplexConn) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, inProcess := conn.(pipeConn); h.closed.Load() || !inProcess && len(h.runs) >= maxRuns {
		h.metrics.Dropped(1)
		return false
	}
	linked := &run{conn: conn, gone: make(chan struct{}), waiting: map[int]chan<- error{}, answers: map[string]approvals.Remembered{}}
	h.runs[linked] = true
	h.workers.Go(func() {
		defer h.release(linked)
		receive(conn, func(received message) bool {
			if received.Probe {
				h.sendPresence(linked, true)
				return true
			}
			return h.handle(linked, received)
		})
	})
	return true
}

func (h *Hub) linkedRuns() []*run {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.runs))
}

// release hangs up last of all, which tells the run that it has been counted.
func (h *Hub) release(linked *run) {
	defer linked.conn.Close()
	defer close(linked.gone)
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.runs, linked)
	h.answers -= len(linked.answers)
	if linked.isActive() {
		h.metrics.Sandboxes(-1)
	}
	h.metrics.Connections(-linked.sandbox.Connections)
	for id := range h.questions.open {
		h.withdraw(linked, id)
	}
}

// handle reports whether to go on listening to the run.
func (h *Hub) handle(from *run, received message) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	wasActive := from.isActive()
	switch {
	case !from.greeted:
		if received.Hello == nil || received.Hello.Version != formatVersion {
			return false
		}
		from.greeted = true
		from.sandbox = Sandbox{Sandbox: received.Hello.Sandbox, StartedAt: received.Hello.StartedAt}
	case received.Decision != nil:
		h.count(from, *received.Decision)
	case received.Command != nil:
		h.observer.Judged(from.sandbox.Sandbox, *received.Command)
	case received.Usage != nil:
		h.meter(from, *received.Usage)
	case received.Question != nil:
		h.list(from, received.Question)
	case received.Withdraw != "":
		h.withdraw(from, received.Withdraw)
	case received.Remember != nil:
		h.remember(from, *received.Remember)
	case received.Forget != "":
		h.forget(from, received.Forget)
	case received.Outcome != nil:
		outcome := *received.Outcome
		h.metrics.Settled(string(outcome.Kind), string(outcome.Answer), outcome.Waited)
		h.observer.Settled(outcome)
		h.withdraw(from, outcome.ID)
		h.questions.noteEnded(outcome.ID) // another approver may have been quicker than the listing
	case received.Result != nil:
		if waiter, waiting := from.waiting[received.Result.Serial]; waiting {
			delete(from.waiting, received.Result.Serial)
			waiter <- received.Result.err()
		}
	}
	if isActive := from.isActive(); isActive && !wasActive {
		h.metrics.Sandboxes(1)
	} else if wasActive && !isActive {
		h.metrics.Sandboxes(-1)
	}
	return true
}

// isActive reports whether the run counts as a sandbox. A client of the shared proxy is linked even while nothing uses it.
func (r *run) isActive() bool {
	_, isClient := r.conn.(pipeConn)
	return r.greeted && (!isClient || r.sandbox.Connections > 0)
}

func (h *Hub) count(from *run, decision Decision) {
	switch decision.Decision {
	case policy.Allowed:
		from.sandbox.Allowed += decision.Count
	case policy.Blocked:
		from.sandbox.Blocked += decision.Count
	}
	h.metrics.RecordRepeated(decision.Event, decision.Count)
	h.observer.Decided(from.sandbox.Sandbox, decision)
}

func (h *Hub) meter(from *run, used usage) {
	h.metrics.Connections(used.Connections - from.sandbox.Connections)
	h.metrics.Transferred(used.Sent, used.Received)
	h.metrics.Dropped(used.Dropped)
	for _, took := range used.Dials {
		h.metrics.Dialed(took)
	}
	from.sandbox.Connections = used.Connections
	from.sandbox.Sent += used.Sent
	from.sandbox.Received += used.Received
}

// send is safe for concurrent use, since a message is one write. After a failed
// write the stream may hold half a message, so the run is made to link afresh.
func (r *run) send(next message) error {
	err := r.conn.SetWriteDeadline(time.Now().Add(writeTimeout))
	if err == nil {
		err = json.NewEncoder(r.conn).Encode(next)
	}
	if err != nil {
		_ = r.conn.CloseWrite() // it fails only if the run has gone
	}
	return err
}
