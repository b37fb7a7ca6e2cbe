package launch

import (
	"slices"
	"sync"
	"time"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/policy"
)

const (
	startUpSource = "an agent's start-up traffic"
	startUpTime   = 30 * time.Second
)

// startUpTraffic spares the user a question about a call that an agent's preset cannot switch off.
type startUpTraffic struct {
	mu    sync.Mutex
	host  string
	until time.Time
}

func (t *startUpTraffic) expect(settings *config.Settings, command Command) {
	if command.Terminal == nil || slices.Contains(command.Args, "exec") {
		return // it has no full screen
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, agent := range settings.Agents() {
		if agent.Name == config.AgentOf(command.Args) {
			t.host, t.until = agent.StartUpHost, time.Now().Add(startUpTime)
		}
	}
}

func (t *startUpTraffic) refuse(target policy.Target) (policy.Verdict, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if target.Port == 0 || target.Host.String() != t.host || time.Now().After(t.until) {
		return policy.Verdict{}, false
	}
	t.host = ""
	return policy.Verdict{Decision: policy.Blocked, Reason: policy.ReasonDenylist, Source: startUpSource}, true
}
