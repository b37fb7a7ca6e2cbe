package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/egress"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/workspace"
	"github.com/egressbox/egressbox/internal/workspace/project"
	"github.com/egressbox/egressbox/sandbox"
)

// anyProject stands in where there is no project, so that paths relative to one are judged all the same.
const anyProject = "/PROJECT"

// Check returns every fault in the settings, with those that only a launch would find. It starts and changes nothing.
func Check(place workspace.Place) (warnings []string, err error) {
	if place.Project.Root == "" && runtime.GOOS != "windows" {
		place.Request.Project = anyProject
	}
	return config.Check(place.Request, func(root string, settings *config.Settings) ([]string, config.Faults) {
		scope := workspace.Scope{Place: place, Settings: settings}
		if root != place.Project.Root {
			found, err := project.Find(root, place.Dirs.Home)
			if err != nil {
				found = project.Project{Root: filepath.Clean(root), Dir: filepath.Clean(root)}
			}
			scope.Project, scope.Request.Trust = found, place.Request.Trust.With(found.Root)
		}
		return (&Sandbox{Scope: scope}).rehearse()
	})
}

// rehearse takes each step of a launch that only reads. What depends on a variable is a warning, since a run may have others.
func (s *Sandbox) rehearse() (warnings []string, faults config.Faults) {
	view, err := buildView(&s.Scope, NoOverlay)
	faults.Add(err)
	trust := s.Trust()
	if view != nil {
		trust = view.Trust
	}
	webhook, reviewer := s.Settings.Approvals, s.Settings.Approvals
	webhook.ReviewerCommand, reviewer.WebhookURL = nil, nil
	if _, err := egress.Questions(approvals.Sandbox{}, webhook, trust); err != nil {
		err = fmt.Errorf("%s: %w", s.Settings.SourceOf("approvals.webhook.url"), err)
		if webhook.WebhookSecretFile == "" || os.Getenv(hosttrust.WebhookSecretVariable) != "" {
			warnings = append(warnings, err.Error())
		} else {
			faults.Add(err)
		}
	}
	if _, err := egress.Questions(approvals.Sandbox{}, reviewer, trust); err != nil {
		faults.Add(fmt.Errorf("%s: %w", s.Settings.SourceOf("approvals.reviewerCommand"), err))
	}
	if !s.IsFullAccess() {
		faults.Add(s.checkBackend(trust))
		for _, port := range s.Settings.Network.Publish {
			if err := s.whyReserved(port.Host); err != nil {
				faults.Add(fmt.Errorf("network.publish: cannot publish port %d: %w", port.Host, err))
			}
		}
		if _, err := egress.FindUpstream(s.Settings.Network); err != nil {
			warnings = append(warnings, err.Error())
		}
		unset, unusable := broker.Rehearse(broker.Options{Settings: s.Settings, Trust: trust, Environ: s.Request.Env})
		warnings, faults = append(warnings, unset...), append(faults, unusable...)
	}
	for i := range warnings {
		warnings[i] = "a run with these variables would not start: " + warnings[i]
	}
	return warnings, faults
}

func (s *Sandbox) checkBackend(trust hosttrust.Record) (err error) {
	backend := s.Settings.Isolation.Backend
	switch needed := map[sandbox.Backend]string{sandbox.Bwrap: "linux", sandbox.Builtin: "linux", sandbox.Seatbelt: "darwin"}[backend]; {
	case needed != "" && needed != runtime.GOOS:
		err = fmt.Errorf("it works only on %s", needed)
	case backend == sandbox.Bwrap:
		_, err = hosttrust.Host{Environ: s.Request.Env, Writable: trust.CouldWrite}.Find("bwrap")
	}
	if err != nil {
		return fmt.Errorf("%s: the %s back end cannot be used: %w; choose auto", s.Settings.SourceOf("isolation.backend"), backend, err)
	}
	return nil
}
