package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/daemon/runlink"
)

const (
	maxStreams = 32
	// Events that may wait for one reader. Decisions get half; a reader that
	// would miss a question is cut off, and is told them all when it returns.
	streamBacklog = 2048
	heartbeat     = 10 * time.Second
	// A client that polls the list counts as connected for this long.
	pollingGrace = 30 * time.Second
)

// A feed passes what runs report to the event streams and the page's tables.
type feed struct {
	activity *activity

	mu       sync.Mutex
	streams  map[chan []byte]bool // whether its reader answers; the feed closes a channel when it takes it out
	listRead time.Time
}

func newFeed() *feed { return &feed{activity: newActivity(), streams: map[chan []byte]bool{}} }

func (f *feed) Connected() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, answers := range f.streams {
		if answers {
			return true
		}
	}
	return time.Since(f.listRead) < pollingGrace
}

func (f *feed) noteListRead() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listRead = time.Now()
}

func (f *feed) Judged(from approvals.Sandbox, command runlink.Command) {
	f.activity.addCommand(from, command)
}

func (f *feed) Decided(from approvals.Sandbox, decision runlink.Decision) {
	f.activity.add(from, decision)
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.streams) == 0 {
		return
	}
	event := frame("decision", decision)
	for stream := range f.streams {
		if len(stream) < streamBacklog/2 {
			stream <- event
		}
	}
}

func (f *feed) Asked(question approvals.Question) { f.publish(frame("question", question)) }

func (f *feed) Withdrawn(id string) { f.publish(frame("closed", answered{ID: id})) }

func (f *feed) Settled(outcome runlink.Outcome) {
	if outcome.Answer != "" {
		f.publish(frame("answer", answered{ID: outcome.ID, Decision: outcome.Answer, Reason: outcome.Reason, Approver: outcome.Approver, Abandoned: outcome.Abandoned}))
	}
}

func (f *feed) publish(event []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for stream := range f.streams {
		select {
		case stream <- event:
		default:
			delete(f.streams, stream)
			close(stream)
		}
	}
}

// frame makes a server-sent event. JSON has no line break, so no text can start another.
func frame[T any](name string, data T) []byte {
	encoded, err := json.Marshal(data)
	if err != nil {
		return nil
	}
	return fmt.Appendf(nil, "event: %s\ndata: %s\n\n", name, encoded)
}

func (f *feed) subscribe(answers bool) (stream chan []byte, ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.streams) >= maxStreams {
		return nil, false
	}
	stream = make(chan []byte, streamBacklog)
	f.streams[stream] = answers
	return stream, true
}

func (f *feed) unsubscribe(stream chan []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.streams, stream)
}

func (s *Server) streamEvents(w http.ResponseWriter, r *http.Request) error {
	answers, err := isApprover(r)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/event-stream")
	if r.Method == http.MethodHead {
		return nil
	}
	stream, ok := s.feed.subscribe(answers)
	if !ok {
		return overLimit(limitStreams, http.StatusTooManyRequests, "%d event streams are open, which is the limit; close one", maxStreams)
	}
	s.hub.PushPresence()
	defer s.hub.PushPresence()
	defer s.feed.unsubscribe(stream)

	control := http.NewResponseController(w)
	send := func(event []byte) bool {
		if control.SetWriteDeadline(time.Now().Add(writeTimeout)) != nil {
			return false
		}
		_, err := w.Write(event)
		return err == nil && (len(stream) > 0 || control.Flush() == nil)
	}
	// The list is read after subscribing, so a question may come twice but cannot be missed.
	for _, question := range s.hub.Questions() {
		if !send(frame("question", question)) {
			return nil
		}
	}
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for event, open := frame("ready", struct{}{}), true; open && send(event); {
		select {
		case event, open = <-stream:
		case <-ticker.C:
			// A session that has expired can answer nothing, so runs must not wait for it.
			event, open = []byte(": alive\n\n"), s.credentials.accessOf(r) != anyone
		case <-r.Context().Done():
			open = false
		}
	}
	return nil
}
