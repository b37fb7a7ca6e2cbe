package launch

import (
	"context"
	"fmt"
	"slices"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/fileview"
	"github.com/egressbox/egressbox/internal/login"
)

// A SignIn is a run in a project made for the purpose, after which the agent's login serves every project.
type SignIn struct {
	Agent string
	// These are set once the sandbox has ended. HoldsTokens says that no sandbox gets them.
	IsStored, HoldsTokens bool
	Err                   error
}

func (s *Sandbox) openLogins() error {
	s.logins = map[string]*login.Keeper{}
	for _, agent := range s.Settings.Agents() {
		notify := func(line string) { s.warn(line) }
		switch signIn := s.options.SignIn; {
		case s.view == nil || !agent.IsPrivate:
		case signIn != nil && signIn.Agent == agent.Name:
			s.logins[agent.Name] = login.Begin(s.Dirs.State, agent, notify)
		default:
			keeper, err := login.Open(s.Dirs.State, agent, notify)
			if err != nil {
				return err
			} else if keeper != nil {
				s.logins[agent.Name] = keeper
			}
		}
	}
	for _, keeper := range s.logins {
		s.atExit(keeper.Close)
	}
	return nil
}

func (s *Sandbox) holdsTokens() bool {
	for _, keeper := range s.logins {
		if len(keeper.Hosts()) > 0 {
			return true
		}
	}
	return false
}

// finishSignIn goes by the agent's files and not by its status, since some are left with Ctrl-C.
func (s *Sandbox) finishSignIn(v *fileview.View) {
	signIn := s.options.SignIn
	if signIn == nil || s.logins[signIn.Agent] == nil {
		return
	}
	signIn.HoldsTokens, signIn.Err = s.logins[signIn.Agent].Save(context.Background(), v.ReadKept)
	signIn.IsStored = signIn.Err == nil
	if err := v.RemoveKept(); err != nil {
		s.warn(err.Error())
	}
}

// hintAtAgents says what the agent in the main command is about to miss.
func (s *Sandbox) hintAtAgents(v *fileview.View) {
	name := config.AgentOf(s.ShownCommand())
	if name == "" {
		return
	}
	agents := s.Settings.Agents()
	i := slices.IndexFunc(agents, func(agent config.Agent) bool { return agent.Name == name })
	if i < 0 {
		s.hint(fmt.Sprintf("%s runs without its hosts, your settings for it and a login, and forgets everything at exit; add --preset %[1]s", name))
		return
	}
	if s.logins[name] != nil || !agents[i].IsPrivate || slices.ContainsFunc(agents[i].Keys, func(key string) bool {
		return envlist.Get(v.Plan.Env, key) != "" || slices.ContainsFunc(s.Settings.Credentials, func(c config.Credential) bool { return c.Env == key })
	}) {
		return
	}
	for path, members := range agents[i].SignIn.Files {
		if kept, _ := v.ReadKept(path); len(members) == 0 && len(kept) > 0 || len(kept.Only(members...)) > 0 {
			return
		}
	}
	s.hint(fmt.Sprintf("a sign-in in this run lasts for this project alone; to sign in once for all, run: egressbox login %s", name))
}
