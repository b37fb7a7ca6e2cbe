package launch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/commandgate"
	"github.com/egressbox/egressbox/internal/gatehook"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/policy"
)

// serveHooks puts the command gate behind the socket in a folder of the sandbox's, before any command can have touched that.
func (s *Sandbox) serveHooks(folder string) error {
	if folder == "" {
		return nil
	}
	if s.hasOwnNetwork() {
		opened, err := (*os.File)(nil), errors.New("its folder is hidden")
		if root := s.box.Folders[folder]; root != nil {
			opened, err = root.Open(".")
		}
		if err != nil {
			s.warn("an agent's shell commands will be refused, since the command gate has no socket: " + err.Error())
			return nil
		}
		defer opened.Close()
		folder = fmt.Sprintf("/proc/self/fd/%d", opened.Fd())
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: filepath.Join(folder, gatehook.SocketName)})
	if err != nil {
		return fmt.Errorf("cannot open the command gate to the agent's hook: %w", err)
	}
	listener.SetUnlinkOnClose(false)
	ctx, stop := context.WithCancel(s.ending)
	var serving sync.WaitGroup
	serving.Go(func() { gatehook.Gate{Judge: s.passHook, Blocks: s.untold.take}.Serve(ctx, listener) })
	s.atExit(func() {
		stop()
		serving.Wait()
	})
	return nil
}

func (s *Sandbox) passHook(ctx context.Context, script string) error {
	err := s.enforce(ctx, commandgate.NewGate(s.Settings).JudgeInside(script), script)
	if err != nil {
		s.detail(fmt.Sprintf("the agent's command %s: %v", printable.Command([]string{script}), err))
	}
	return err
}

// untoldBlocks are those that no agent's model has heard of.
type untoldBlocks struct {
	mu     sync.Mutex
	events []policy.Event
}

func (u *untoldBlocks) add(event policy.Event) {
	const most = 8
	u.mu.Lock()
	defer u.mu.Unlock()
	if event.Host.IsValid() && len(u.events) < most && !slices.ContainsFunc(u.events, func(known policy.Event) bool { return known.Host == event.Host }) {
		u.events = append(u.events, event)
	}
}

func (u *untoldBlocks) take() string {
	u.mu.Lock()
	defer u.mu.Unlock()
	var lines []string
	for _, event := range u.events {
		reason, remedy := string(event.Reason), "the user's settings forbid it"
		if event.Detail != "" {
			reason += ": " + event.Detail
		}
		switch {
		case event.Reason == policy.ReasonDeclined:
			remedy = strings.TrimSuffix("the user has said no: "+event.Explanation, ": ")
		case broker.WasAsked(event):
			remedy = "the user has to approve that"
		case event.Reason == policy.ReasonTimeout, event.Reason == policy.ReasonNotListed && event.Source == "":
			remedy = "if you need it, ask the user to run outside the sandbox: egressbox allow " + policy.RuleFor(event.Target()).String()
		}
		lines = append(lines, printable.Line(fmt.Sprintf("egressbox, the sandbox, blocked %s (%s), and no other tool will get through; %s", event.Target(), reason, remedy)))
	}
	u.events = nil
	return strings.Join(lines, "\n")
}
