package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/egressbox/egressbox/internal/attach"
	"github.com/egressbox/egressbox/internal/attach/ocihook"
	"github.com/egressbox/egressbox/internal/printable"
)

// containerVariable gives the process that the hook leaves behind its container.
const containerVariable = "EGRESSBOX_HOOKED"

// OCIHook returns once a new process filters the container that standard input describes. Unless the status is 0, the runtime does not start it.
func OCIHook(options AttachOptions) (int, error) {
	if description, isFilter := os.LookupEnv(containerVariable); isFilter {
		os.Unsetenv(containerVariable)
		return filterContainer(description, options)
	}
	container, err := ocihook.Read(os.Stdin)
	if err == nil {
		err = startFilter(container)
	}
	if err != nil {
		tellRuntime("egressbox: " + printable.Line(err.Error()))
	}
	return 0, err
}

func filterContainer(description string, options AttachOptions) (int, error) {
	var container ocihook.Container
	if err := json.Unmarshal([]byte(description), &container); err != nil {
		return 0, err
	}
	// The runtime's own process still has every capability, so the hook has judged config.json in its place.
	options.Target = attach.Target{PID: container.PID, SkipProcessCheck: true}
	options.Name, options.Flags.Profile, options.ResolvConf = container.Name, container.Profile, container.ResolvConf
	options.Ready = func() error {
		_, err := os.Stdin.Write([]byte{1})
		return err
	}
	return Attach(options)
}

func startFilter(container ocihook.Container) error {
	// We are called in the bundle, which must not pass for a project.
	if err := errors.Join(os.Chdir("/"), completeEnvironment()); err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(container.Bundle, "egressbox.log"), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	// A restart can keep the network, which the last filter holds, with this lock, until it has ended.
	if err := errors.Join(unix.Flock(int(log.Fd()), unix.LOCK_EX), log.Truncate(0)); err != nil {
		return err
	}
	description, err := json.Marshal(container)
	if err != nil {
		return err
	}
	if status, err := startDetached(containerVariable+"="+string(description), "the filter's process", log, log); status == 0 || err != nil {
		return err
	}
	const maxReason = 4 << 10
	said, _ := io.ReadAll(io.NewSectionReader(log, 0, maxReason)) // what was read still helps
	return errors.New(strings.Join(strings.Fields(strings.TrimPrefix(string(said), "egressbox: ")), " "))
}

// completeEnvironment is for a runtime that passes no variables on. Rootless we are root only in name, so HOME is that of the user outside.
func completeEnvironment() error {
	if os.Getenv("PATH") == "" {
		os.Setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	}
	if os.Getenv("HOME") != "" {
		return nil
	}
	ranges, err := os.ReadFile("/proc/self/uid_map")
	if err != nil {
		return err
	}
	id := os.Geteuid()
	for line := range strings.Lines(string(ranges)) {
		var inside, outside int
		if _, err := fmt.Sscan(line, &inside, &outside); err == nil && inside == os.Geteuid() {
			id = outside
		}
	}
	account, err := user.LookupId(strconv.Itoa(id))
	if err != nil {
		return fmt.Errorf(`cannot find the settings: %w; set HOME under "env" in the hook's JSON`, err)
	}
	return os.Setenv("HOME", account.HomeDir)
}

// tellRuntime does what it can to bring a line to the user where the runtime throws a hook's output away, as crun does.
// podman shows the runtime's standard error, but only if the runtime's log has more than its one error.
func tellRuntime(line string) {
	own, _ := os.Stderr.Stat()
	if null, _ := os.Stat(os.DevNull); !os.SameFile(own, null) {
		return
	}
	runtime := "/proc/" + strconv.Itoa(os.Getppid())
	commandLine, _ := os.ReadFile(runtime + "/cmdline")
	args := strings.Split(string(commandLine), "\x00")
	at := slices.Index(args, "--log")
	if at < 0 || at+1 == len(args) || !slices.Contains(args, "--log-format=json") {
		return
	}
	entry, _ := json.Marshal(map[string]string{"level": "error", "msg": line})
	for path, text := range map[string]string{runtime + "/fd/2": line, args[at+1]: string(entry)} {
		if file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|unix.O_NONBLOCK|unix.O_NOCTTY, 0); err == nil {
			_, _ = file.WriteString(text + "\n")
			file.Close()
		}
	}
}
