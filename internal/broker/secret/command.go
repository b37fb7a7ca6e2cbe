package secret

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// commandTimeout leaves time to unlock a password manager.
const commandTimeout = time.Minute

// A Command prints a secret. It runs on the host, unconfined.
type Command struct {
	Words   []string
	Environ []string
	// Path is the value of PATH.
	Path      string
	Untrusted Untrusted
}

// Output runs the command in the root folder, with no input. Its standard error
// is dropped, since it may hold the secret.
func (c Command) Output(ctx context.Context) (string, error) {
	folders := slices.DeleteFunc(filepath.SplitList(c.Path), func(folder string) bool {
		return !filepath.IsAbs(folder) || c.Untrusted.reaches(folder)
	})
	program, err := c.find(folders)
	if err != nil {
		return "", err
	}
	for _, word := range append([]string{program}, c.Words[1:]...) {
		if filepath.IsAbs(word) && c.Untrusted.reaches(word) {
			return "", fmt.Errorf("%q is where a sandbox can write; move it to a folder that none can write", word)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	output := &cappedOutput{stop: cancel}
	command := exec.CommandContext(ctx, program, c.Words[1:]...)
	command.Dir = filepath.VolumeName(program) + string(filepath.Separator)
	command.Env = append(slices.Clone(c.Environ), "PATH="+strings.Join(folders, string(filepath.ListSeparator)), "PWD="+command.Dir)
	command.Stdout = output
	command.WaitDelay = time.Second
	err = command.Run()
	switch {
	case output.overflowed:
		return "", fmt.Errorf("it printed more than %d KiB", maxSize>>10)
	case ctx.Err() != nil:
		return "", fmt.Errorf("it did not finish (the limit is %v): %w", commandTimeout, ctx.Err())
	// An agent that the command started may keep the pipe open.
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return "", fmt.Errorf("%w; run it yourself to see why", err)
	}
	return output.text.String(), nil
}

func (c Command) find(folders []string) (string, error) {
	name := c.Words[0]
	if filepath.IsAbs(name) {
		return name, nil
	}
	if filepath.Base(name) != name {
		return "", errors.New("its path is relative; give a bare name or an absolute path")
	}
	for _, folder := range folders {
		if program, err := exec.LookPath(filepath.Join(folder, name)); err == nil {
			return program, nil
		}
	}
	return "", errors.New("it is not on PATH, leaving out the folders that a sandbox can write")
}

type cappedOutput struct {
	text       strings.Builder
	stop       func()
	overflowed bool
}

func (o *cappedOutput) Write(data []byte) (int, error) {
	if o.text.Len()+len(data) > maxSize {
		o.overflowed = true
		o.stop()
		return 0, errors.New("too much output")
	}
	return o.text.Write(data)
}
