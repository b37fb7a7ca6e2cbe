package macos

import (
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/creack/pty"
)

func TestStatusesAndArguments(t *testing.T) {
	u := newUser(t)
	if got := u.want(0, "run", "--", "printf", "[%s]", "a b", "", "-p", "x=$y"); got != "[a b][][-p][x=$y]" {
		t.Errorf("got %q", got)
	}
	u.want(7, script("exit 7")...)
	u.want(143, script("kill $$")...)
	u.want(127, "run", "--", "no-such-program")
	u.want(126, "run", "--", "./main.go")
	u.want(125, "run", "--backend", "bwrap", "--", "true")
}

func TestOnlyTheProxyAndAllowedPortsCanBeReached(t *testing.T) {
	u := newUser(t)
	allowed, _ := newServer(t)
	other, reached := newServer(t)
	u.want(0, script(`
		[ "$(curl -fsS http://127.0.0.1:`+allowed+`)" = hello ]
		[ "$(curl -fsS http://host.egressbox.internal:`+allowed+`)" = hello ]
		printf 'GET / HTTP/1.0\r\n\r\n' | "$EGRESSBOX_PROGRAM" connect localhost `+allowed+` | grep hello
		no 'curl -fsS http://127.0.0.1:`+other+`'
		no 'curl -fsS http://host.egressbox.internal:`+other+`'
		no 'curl -fsS -x "http://${HTTP_PROXY##*@}" http://host.egressbox.internal:`+allowed+`'
	`, "--allow", "localhost:"+allowed, "--ask", "never")...)
	if reached.Load() != 0 {
		t.Error("the other server was reached")
	}
}

func TestUnixSocketsNeedAGrant(t *testing.T) {
	u := newUser(t)
	folder, err := os.MkdirTemp("/tmp", "sockets-") // a socket's path is short
	u.must(err)
	defer os.RemoveAll(folder)
	for _, name := range []string{"granted", "other"} {
		listener, err := net.Listen("unix", filepath.Join(folder, name))
		u.must(err)
		defer listener.Close()
		go http.Serve(listener, http.NotFoundHandler()) //nolint:errcheck // it ends with the listener
	}
	u.settings(`{"network": {"allowUnixSockets": ["` + folder + `/granted"]}}`)
	u.want(0, script(`curl -sS --unix-socket `+folder+`/granted http://localhost; no 'curl -sS --unix-socket `+folder+`/other http://localhost'`, "--read", folder)...)
}

func TestListeningNeedsAGrant(t *testing.T) {
	u := newUser(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	u.must(err)
	port := portOf(listener)
	u.want(125, "run", "--publish", port, "--", "true")
	listener.Close()
	listen := `perl -MIO::Socket::INET -e "IO::Socket::INET->new(LocalAddr => q(127.0.0.1:` + port + `), Listen => 1) or exit 3"`
	u.want(3, script(listen)...)
	u.want(0, script(listen, "--publish", port)...)
	u.settings(`{"network": {"allowLocalBinding": true}}`)
	u.want(0, script(listen)...)
}

func TestInitAndEgressboxAreOutOfReach(t *testing.T) {
	u := newUser(t)
	// 1, 49 is the sysctl kern.procargs2, and 202 the system call.
	cmd := u.command(script(`
		variables() { perl -e '$name = pack("i3", 1, 49, shift); $out = "\0" x 262144; $size = pack("Q", 262144); exit(syscall(202, $name, 3, $out, $size, 0, 0) != 0)' "$1"; }
		read egressbox
		kill -0 $$; variables $$
		for pid in $PPID $egressbox; do no "kill -0 $pid"; no "variables $pid"; done
		[ -z "$A_SECRET_TOKEN" ]`)...)
	input, err := cmd.StdinPipe()
	u.must(err)
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	u.must(cmd.Start())
	_, err = io.WriteString(input, strconv.Itoa(cmd.Process.Pid)+"\n")
	u.must(err)
	if err := cmd.Wait(); err != nil {
		t.Errorf("%v\n%s", err, &output)
	}
}

func TestHomeIsThrownAwayAndTheCacheLasts(t *testing.T) {
	u := newUser(t)
	temp := u.want(0, script("echo a >~/note; echo b >~/.cache/note; cat <<END >\"$TMPDIR/note\"\nc\nEND\nprintf %s \"$TMPDIR\"")...)
	if _, err := os.Stat(temp); !os.IsNotExist(err) {
		t.Errorf("%s is left: %v", temp, err)
	}
	u.want(0, script(`[ ! -e ~/note ]; grep b ~/.cache/note`)...)
}

func TestCaseOfLettersOpensNothing(t *testing.T) {
	u := newUser(t)
	u.write("app/Secrets/key", "text")
	if _, err := os.Stat(filepath.Join(u.project, "SECRETS")); err != nil {
		t.Skip("this volume heeds case")
	}
	u.settings(`{"filesystem": {"denyRead": ["secrets"], "denyWrite": ["**/*.lock"]}}`)
	u.want(0, script(`cat MAIN.GO; no 'cat Secrets/key'; no 'cat SECRETS/KEY'; no 'mkdir .GIT'; no 'touch A.LOCK'`)...)
}

func TestGitCommitsUnderTheUsersName(t *testing.T) {
	u := newUser(t)
	u.write(".gitconfig", "[user]\nname = A User\nemail = user@example.com\n")
	u.want(0, "run", "--sandbox", "full-access", "--", "git", "init", "-q")
	u.want(0, script(`git status; no 'git add .'`)...)
	u.want(0, script(`git add .; git commit -m first; git log | grep 'A User'; no 'git config core.pager less'`, "--git-write")...)
}

func TestOverlayKeepsWritesAside(t *testing.T) {
	u := newUser(t)
	made := filepath.Join(u.project, "made")
	u.want(0, script(`touch made; no 'touch "`+made+`"'`, "--overlay")...)
	if _, err := os.Stat(made); err == nil {
		t.Fatal("the write reached the project")
	}
	u.want(0, "changes", "apply")
	_, err := os.Stat(made)
	u.must(err)
}

func TestCommandHasATerminal(t *testing.T) {
	u := newUser(t)
	cmd := u.command(script(`
		[ -t 0 ]; stty size </dev/tty; script -q /dev/null true; tty | grep '^/dev/ttys'
		no 'perl -e "\$key = q(x); ioctl(STDIN, 0x80017472, \$key) or exit 1"' # TIOCSTI
		perl -e '$size = "\0" x 8; ioctl(STDIN, 0x40087468, $size) or exit 1' # TIOCGWINSZ
	`)...)
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 31, Cols: 97})
	u.must(err)
	defer terminal.Close()
	output, _ := io.ReadAll(terminal) // a closed pty may end with an error
	if err := cmd.Wait(); err != nil || !strings.Contains(string(output), "31 97") {
		t.Errorf("%v\n%s", err, output)
	}
}
