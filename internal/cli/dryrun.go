package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/egressbox/egressbox/internal/fileview"
	"github.com/egressbox/egressbox/internal/launch"
	"github.com/egressbox/egressbox/internal/printable"
	"github.com/egressbox/egressbox/internal/workspace"
	"github.com/egressbox/egressbox/policy"
)

// DryRun prints what [Run] would set up. It starts nothing, and shows no variable's value.
func DryRun(s *workspace.Scope, out io.Writer, options Options) error {
	v, err := launch.Preview(s, options.Overlay)
	if err != nil {
		return err
	}
	keptAside := "writes to the project are kept aside"
	if options.Continue != "" {
		id, err := launch.RunToContinue(s, options.Continue)
		if err != nil {
			return err
		}
		keptAside += ", with those of run " + id
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(label, format string, args ...any) {
		fmt.Fprintf(table, "%s\t%s\n", label, printable.Line(fmt.Sprintf(format, args...)))
	}
	settings := s.Settings
	verdict, shown := launch.Judge(s.Settings, options.Overlay, options.Command)
	row("command", "%s", shown)
	row("gate", "%s: %s", verdict.Decision, verdict.Reason)
	row("project", "%s", cmp.Or(s.Project.Root, "none"))
	row("mode", "%s (%s)", settings.Isolation.Mode.Value, cmp.Or(settings.Isolation.Mode.Source, "default"))
	if s.IsFullAccess() || verdict.Outside {
		row("sandbox", "switched off: nothing is confined or filtered")
		return table.Flush()
	}
	row("back end", "%s", settings.Isolation.Backend)
	row("network", "%s (%s)", settings.Network.Policy.Mode, settings.SourceOf("isolation.network"))
	rules := func(label string, rules []policy.Rule) {
		for _, rule := range rules {
			row(label, "%s (%s)", rule, rule.Source)
		}
	}
	rules("allow", settings.Network.Policy.Allow)
	rules("deny", settings.Network.Policy.Deny)
	for _, port := range settings.Network.Publish {
		row("publish", "%s", port)
	}
	for _, credential := range settings.Credentials {
		row("credential", "%s, for %v", credential.Env, credential.Hosts)
	}
	if options.Overlay != launch.NoOverlay {
		row("overlay", "%s", keptAside)
	}

	env, dropped := fileview.Environment(settings, s.Request.Env)
	if v != nil {
		env, dropped = v.Plan.Env, v.DroppedVariables
		row("folder", "%s", v.Plan.Dir)
		for _, mount := range v.Plan.Mounts {
			if mount.Source == "" || mount.Source == mount.Path {
				row(string(mount.Kind), "%s", mount.Path)
			} else {
				row(string(mount.Kind), "%s <- %s", mount.Path, mount.Source)
			}
		}
		for _, rule := range v.Unheld() {
			row("not held", "%s does not exist, so the command can create it; that is reported at exit", rule)
		}
		for _, socket := range v.Plan.Sockets {
			row("socket", "%s", socket)
		}
		for _, notice := range v.Notices {
			row("notice", "%s", notice)
		}
	}
	names := make([]string, len(env))
	for i, variable := range env {
		names[i], _, _ = strings.Cut(variable, "=")
	}
	row("variables", "%s", strings.Join(names, " "))
	if len(dropped) > 0 {
		row("left out", "%s", strings.Join(dropped, " "))
	}
	return table.Flush()
}
