package api

import (
	"fmt"
	"net/http"
	"sync"
)

// ailments are what the shared proxy has found amiss.
type ailments struct {
	mu           sync.Mutex
	isStale      bool
	emptyPresets []string
}

// Reloaded says whether the shared proxy could put its edited files in force.
func (s *Server) Reloaded(succeeded bool) {
	s.ailments.mu.Lock()
	defer s.ailments.mu.Unlock()
	s.ailments.isStale = !succeeded
	s.collector.Reloaded(succeeded)
}

// SetEmptyPresets names the presets that allow a client of the shared proxy nothing.
func (s *Server) SetEmptyPresets(names []string) {
	s.ailments.mu.Lock()
	defer s.ailments.mu.Unlock()
	s.ailments.emptyPresets = names
}

// problems quote no file, since anyone who can reach the port can read them.
func (a *ailments) problems() (found []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.isStale {
		found = append(found, "the last reload failed, so older rules are in force; serve's standard error names the fault")
	}
	for _, name := range a.emptyPresets {
		found = append(found, fmt.Sprintf("the preset %s allows no host; serve's standard error says why", name))
	}
	return found
}

// health answers 200 whatever is amiss: the API still works, and a restart would mend nothing.
func (s *Server) health(w http.ResponseWriter, _ *http.Request) error {
	report := struct {
		Status   string   `json:"status"`
		Version  string   `json:"version"`
		Backend  Backend  `json:"backend"`
		Problems []string `json:"problems,omitempty"`
	}{"ok", s.options.Version, s.options.Backend, s.ailments.problems()}
	if len(report.Problems) > 0 || !report.Backend.Usable && !s.options.IsProxy {
		report.Status = "degraded"
	}
	return reply(w, report)
}
