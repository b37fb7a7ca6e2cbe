package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/egressbox/egressbox/internal/envlist"
	"github.com/egressbox/egressbox/internal/hosttrust"
	"github.com/egressbox/egressbox/internal/printable"
)

// The Seatbelt back end has no build tag, so that every system can test it.

const probeTimeout = 10 * time.Second

// openSeatbelt has init, which stays outside, start each command through sandbox-exec.
func openSeatbelt(sandboxExec string, plan Plan, options Options) (*Sandbox, error) {
	return openOnLoopback(Seatbelt, plan, options, func(box *Sandbox) error {
		prefixFor := func(terminal *os.File) ([]string, error) {
			around := surroundings{box.Network.ProxyAddr.Port(), options.HostPorts, ""}
			if terminal != nil {
				around.terminal = terminal.Name()
			}
			rendered, err := renderProfile(plan, around)
			if err != nil {
				return nil, fmt.Errorf("the seatbelt back end cannot enforce this: %w", err)
			}
			return slices.Concat([]string{sandboxExec}, rendered.arguments(), []string{"--"}), nil
		}
		box.wrap = func(command *Command) ([]string, error) {
			inside, err := holdBackLoaderVariables(command)
			if err != nil {
				return nil, err
			}
			prefix, err := prefixFor(command.Terminal)
			return append(prefix, inside...), err
		}
		prefix, err := prefixFor(options.Terminal)
		if err != nil {
			return err
		}
		if err := probeSeatbelt(prefix); err != nil {
			return fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		return nil
	})
}

// holdBackLoaderVariables keeps from sandbox-exec the variables that would act
// before it has confined itself. The words that it returns set them inside, by
// way of env, which also gives a shell's statuses for a program that cannot be run.
func holdBackLoaderVariables(command *Command) (words []string, err error) {
	var held, env []string
	for _, variable := range command.Env {
		if strings.HasPrefix(variable, "DYLD_") || strings.HasPrefix(variable, "Malloc") {
			held = append(held, variable)
		} else {
			env = append(env, variable)
		}
	}
	switch command.Env = env; {
	case !strings.Contains(command.Args[0]+envlist.Get(env, "PATH"), "="):
		return append([]string{"/usr/bin/env", "--"}, held...), nil
	case len(held) == 0: // env would take the program for a variable
		return nil, nil
	default:
		name, _, _ := strings.Cut(held[0], "=")
		return nil, fmt.Errorf("%s cannot be passed while the program's name or PATH holds a =; unset it", name)
	}
}

// probeSeatbelt runs a program that does nothing. Without it, a failure of
// sandbox-exec would pass for the command's own exit status.
func probeSeatbelt(prefix []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	// sandbox-exec is the system's own, and the paths in its arguments are only the profile's.
	system := hosttrust.Host{Writable: func(string) bool { return false }}
	_, output, err := system.Output(ctx, hosttrust.Command{Words: append(slices.Clip(prefix), "/usr/bin/true"), MaxOutput: 64 << 10})
	said := printable.Line(strings.Join(strings.Fields(string(output)), " "))
	switch _, ran := errors.AsType[*exec.ExitError](err); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%s did not start a sandbox within %v", prefix[0], probeTimeout)
	case !ran:
		return err
	case strings.Contains(said, "sandbox_apply"):
		return fmt.Errorf("%s; macOS does not let one sandbox start another, so run egressbox outside the one that it is in", said)
	default:
		return fmt.Errorf("%s could not run /usr/bin/true under the profile (%w): %s", prefix[0], err, said)
	}
}
