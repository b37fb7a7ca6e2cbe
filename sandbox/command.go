package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
)

// A Command is one of many in a sandbox from [Open], or one more beside that of [Start].
type Command struct {
	// Args, Dir and Env are as Command, Dir and Env in [Plan].
	Args []string
	Dir  string
	Env  []string
	// These are as in [Options].
	Stdin, Stdout, Stderr, Terminal *os.File
	ExtraFiles                      []*os.File
	// Mark should be random, and between 1<<32 and 1<<62. Under [Bwrap] and [Builtin] all that the
	// command starts then has it as its soft limit on file locks, which Linux does not use, and cannot
	// change it. Without a mark, [Process.Kill] reaches only the command's process group.
	Mark uint64
	// IsMain makes it the command of [Start], with which the sandbox ends, even if it fails to start. Only the first
	// may be. Its [Process.Wait] returns once no process is left, which can be just before [Sandbox.Wait] does.
	IsMain bool
}

// Exec starts a command. Commands are not isolated from each other, and what one leaves
// running stays until the sandbox ends. After an error, the command has not run.
func (s *Sandbox) Exec(command Command) (_ *Process, err error) {
	defer func() {
		if command.IsMain && err != nil {
			s.abandon()
		}
	}()
	if len(command.Args) == 0 {
		return nil, errNoCommand
	}
	var null *os.File
	for _, stream := range []**os.File{&command.Stdin, &command.Stdout, &command.Stderr} {
		if *stream == nil && null == nil {
			if null, err = os.OpenFile(os.DevNull, os.O_RDWR, 0); err != nil {
				return nil, err
			}
			defer null.Close()
		}
		*stream = cmp.Or(*stream, null)
		if info, err := (*stream).Stat(); err != nil {
			return nil, err
		} else if info.IsDir() {
			return nil, errors.New("a standard stream is a folder, which would lead out of the sandbox; redirect from a file")
		}
	}
	if err := checkExtraFiles(command.ExtraFiles); err != nil {
		return nil, err
	}
	command.Env = s.environment(command.Env)
	var prefix []string
	if s.wrap != nil {
		if prefix, err = s.wrap(&command); err != nil {
			return nil, err
		}
	}
	started, err := s.process.start(prefix, command)
	if command.IsMain {
		s.main = started
	}
	return started, err
}

// maxExtraFiles is well below what one message to init can carry.
const maxExtraFiles = 64

func checkExtraFiles(files []*os.File) error {
	files = slices.DeleteFunc(slices.Clone(files), func(file *os.File) bool { return file == nil })
	if len(files) > maxExtraFiles {
		return fmt.Errorf("a command can have at most %d extra files", maxExtraFiles)
	}
	for _, file := range files {
		if info, err := file.Stat(); err != nil {
			return err
		} else if info.IsDir() {
			return errors.New("an extra file is a folder, which would lead out of the sandbox")
		}
	}
	return nil
}

func (s *Sandbox) abandon() {
	s.Kill()
	s.Wait()
	if s.Network != nil {
		s.Network.Close()
	}
	for _, folder := range s.Folders {
		folder.Close()
	}
}

var errNoCommand = errors.New("there is no command to run")

// Signal passes a signal on. Those that a terminal sends go to the command's
// whole process group, as does SIGSTOP, and the rest to the command alone.
func (p *Process) Signal(signal os.Signal) error { return p.signal(signal) }

// Stopped receives when job control has stopped the command. SIGCONT resumes it.
func (p *Process) Stopped() <-chan struct{} { return p.stopped }

// Kill ends the command and all that it started, unless it has ended by itself.
func (p *Process) Kill() { p.kill() }

// Wait returns the command's exit status, or 128+N after signal N. If the sandbox ended under it, that is 137.
func (p *Process) Wait() int {
	<-p.done
	return p.status
}

// ChownIgnored waits for the command, and reports whether the sandbox meanwhile ignored a change of owner. It has
// one user and one group, so root's changes have no effect, nor has another user's copying of a group.
func (p *Process) ChownIgnored() bool {
	<-p.done
	return p.chownIgnored
}
