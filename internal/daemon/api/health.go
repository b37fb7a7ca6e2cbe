package api

import (
	"fmt"
	"net/http"
	"sync"
)

// proxyHealth is what the shared proxy has found amiss.
type proxyHealth struct {
	mu           sync.Mutex
	isStale      bool
	emptyPresets []string
}

// Reloaded says whether the shared proxy could put its edited files in force.
func (s *Server) Reloaded(succeeded bool) {
	s.proxyHealth.mu.Lock()
	defer s.proxyHealth.mu.Unlock()
	s.proxyHealth.isStale = !succeeded
	s.collector.Reloaded(succeeded)
}

// SetEmptyPresets names the presets that allow a client of the shared proxy nothing.
func (s *Server) SetEmptyPresets(names []string) {
	s.proxyHealth.mu.Lock()
	defer s.proxyHealth.mu.Unlock()
	s.proxyHealth.emptyPresets = names
}

// problems quote no file, since anyone who can reach the port can read them.
func (a *proxyHealth) problems() (found []string) {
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
	}{"ok", s.options.Version, s.options.Backend, s.proxyHealth.problems()}
	if len(report.Problems) > 0 || !report.Backend.Usable && !s.options.IsProxy {
		report.Status = "degraded"
	}
	return reply(w, report)
}
