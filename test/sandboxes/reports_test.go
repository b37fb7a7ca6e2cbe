//go:build linux

package sandboxes_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/egressbox/egressbox/internal/report"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

func readReport(t *testing.T, u *testnet.User, path string) report.Report {
	t.Helper()
	return decode[report.Report](t, u.ReadFile(path))
}

func wantRows(t *testing.T, r report.Report, allowed, blocked string) {
	t.Helper()
	same(t, fmt.Sprint(r.Allowed), allowed)
	var rows []string
	for _, row := range r.Blocked {
		rows = append(rows, fmt.Sprintf("{%s %d %s %d}", row.Host, row.Port, row.Reason, row.Count))
	}
	same(t, fmt.Sprint(rows), blocked)
	same(t, r.Incomplete, false)
}

// counting answers each request with a large body, and counts what crosses its own sockets.
type counting struct{ got, sent atomic.Int64 }

func (c *counting) serve(conn *net.TCPConn) {
	var request []byte
	for buffer := make([]byte, 4096); !strings.HasSuffix(string(request), "\r\n\r\n"); {
		n, err := conn.Read(buffer)
		if request = append(request, buffer[:n]...); err != nil {
			return
		}
	}
	reply := "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 300000\r\n\r\n" + strings.Repeat("x", 300_000)
	c.got.Add(int64(len(request)))
	c.sent.Add(int64(len(reply)))
	_, _ = io.WriteString(conn, reply)
}

func TestAReportListsWhatTheFarSideSawAndWhatWasRefused(t *testing.T) {
	onBothBackends(t, func(t *testing.T, u *testnet.User) {
		for _, command := range []string{"run", "exec"} {
			var plain, tunnel counting
			allowed, blocked := testnet.NewHost(t).TCP(80, plain.serve).TCP(7000, tunnel.serve), testnet.NewHost(t).Web()
			script := strings.Join([]string{
				`echo 'egressbox: blocked false.test:443 (not_listed)' >&2; echo '{"v": 1, "status": 0}'; exec >/dev/null`,
				proxied + allowed.Name, captured + allowed.Name, proxied + "-p " + allowed.Address(7000), captured + allowed.Address(7000),
				proxied + blocked.Name, proxied + blocked.Name, proxied + "https://" + blocked.Name, "exit 3",
			}, "\n")
			flags := []string{"--name", command, "--allow", allowed.Name, "--allow", allowed.Address(7000), "--report", u.Path("~/whole")}
			paths := []string{"~/whole"}
			if command == "run" {
				u.Run(append(append([]string{"run"}, flags...), "--", "sh", "-c", script)...).WantStatus(3)
			} else {
				b := start(t, u, flags...)
				b.sh("true").WantStatus(0)
				b.sh(script, "--report", u.Path("~/own")).WantStatus(3)
				b.stop()
				paths = append(paths, "~/own")
			}
			for _, path := range paths {
				r := readReport(t, u, path)
				wantRows(t, r,
					fmt.Sprintf("[{%[1]s 80 2 %[2]d %[3]d} {%[1]s 7000 2 %[4]d %[5]d}]", allowed.Name, plain.got.Load(), plain.sent.Load(), tunnel.got.Load(), tunnel.sent.Load()),
					fmt.Sprintf("[{%[1]s 80 not_listed 2} {%[1]s 443 not_listed 1}]", blocked.Name))
				same(t, fmt.Sprint(r.Version, r.Name, len(r.Run), r.Notices), fmt.Sprint(1, command, 12, []string{}))
			}
			same(t, readReport(t, u, paths[len(paths)-1]).Status, 3)
			blocked.WantUntouched()
		}
	})
}

func TestCommandsSideBySideKeepTheirOwnTraffic(t *testing.T) {
	t.Parallel()
	testnet.ForEach(t, func(t *testing.T, u *testnet.User) {
		allowed, blocked := testnet.NewHost(t).Web(), testnet.NewHost(t).Web()
		b := start(t, u, "--allow", allowed.Name)
		quiet := b.begin("echo ready; read line", "--report", u.Path("~/quiet"), "--fail-on-block")
		b.sh("setsid -w "+proxied+blocked.Name+"; "+captured+allowed.Name, "--report", u.Path("~/busy"), "--fail-on-block").
			WantStatus(123).WantStderr("blocked " + blocked.Name)
		fmt.Fprintln(quiet.Stdin)
		quiet.Wait().WantStatus(0).WantAbsent(blocked.Name)
		wantRows(t, readReport(t, u, "~/quiet"), "[]", "[]")
		start(t, u, "--fail-on-block").sh(proxied + blocked.Name + "; true").WantStatus(123)
		busy := readReport(t, u, "~/busy")
		same(t, [3]int{len(busy.Allowed), len(busy.Blocked), busy.Status}, [3]int{1, 1, 123})
	})
}

func TestAReportIsWrittenHoweverTheCommandEnds(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	b := start(t, u)
	path := u.Path("~/report")
	want := func(result testnet.Result, status int, why string) {
		t.Helper()
		result.WantStatus(status)
		if r := readReport(t, u, path); r.Status != status || !strings.Contains(r.Error, why) || (why == "") != (r.Error == "") {
			t.Errorf("want %d and %q, got %+v\n%s", status, why, r, result)
		}
		u.WriteFile(path, `{"status": 0, "name": "an earlier report, which is longer than the next`+strings.Repeat(".", 1000)+`"}`)
	}
	for _, prefix := range [][]string{{"run", "--report", path}, {"exec", "--report", path, b.id}} {
		with := func(args ...string) []string { return append(prefix[:len(prefix):len(prefix)], args...) }
		want(u.Run(with("no-such-program")...), 127, "not found")
		want(u.Run(with("-c", "git reset --hard")...), 126, "was not run")
		want(u.Run(with("-C", "absent", "true")...), 125, "absent")
		want(u.Run(with("--events", "/absent/events", "true")...), 125, "--events")
		want(u.Run(with("--answers", "/dev/null", "true")...), 125, "needs --events")
		p := u.Start(with("sh", "-c", forever)...)
		p.WaitFor("ready")
		must(t, p.Signal(syscall.SIGTERM))
		want(p.Wait(), 143, "")
	}
	want(u.Run("run", "--report", path, "--allow", "bad host", "true"), 125, "bad rule")
	want(u.Run("start", "--report", path, "--attached", "--events", "/dev/null", "--answers", "/dev/fd/0"), 125, "standard input")
	want(u.Run("exec", "--report", path, "absent", "true"), 125, "no live sandbox")
	want(b.sh(forever, "--report", path, "--timeout", "1ms"), 124, "--timeout")
	p := b.begin(forever, "--report", path)
	b.stop()
	want(p.Wait(), 137, "stopped")

	b = start(t, u)
	p = b.begin(forever, "--report", path)
	must(t, syscall.Kill(b.owner(), syscall.SIGKILL))
	result := p.Wait()
	same(t, readReport(t, u, path).Incomplete, true)
	want(result, 125, "is gone")
	u.Run("run", "--report", "/dev/full", "true").WantStatus(125).WantStderr("cannot write the report")
}

func TestTheCommandCannotTouchItsReport(t *testing.T) {
	t.Parallel()
	testnet.ForEachOnDisk(t, func(t *testing.T, u *testnet.User) {
		// An earlier command has kept a second name for the file.
		must(t, os.Link(u.WriteFile("out/report", "old"), u.Path("second")))
		u.WithDir("~/").Run("run", "-C", "project", "--report", "out/report", "--events", "out/events", "--", "sh", "-c", `
			for f in out/report out/events; do
				cat $f || echo forged >$f || rm $f || mv $f moved || ln $f linked || echo "$f holds"
			done
			mv out elsewhere || echo "out holds"
			echo forged >second && echo fine >out/other && exit 3`).
			WantStatus(3).WantStdout("out/report holds\nout/events holds\nout holds\n")
		same(t, readReport(t, u, "out/report").Status, 3)
		same(t, strings.Contains(u.ReadFile("out/events"), "forged"), false)
	})
}

func TestReportFilesThatAreRefused(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	precious := u.WriteFile("~/keep/precious", "kept")
	u.Symlink(precious, "link")
	u.Symlink(u.Path("~/keep"), "folder")
	u.WriteFile("answers", "")
	b := start(t, u, "--events", "events", "--report", u.Path("~/report"))
	for script, why := range map[string]string{
		"run --report link":                                 "the link",
		"run --events folder/precious":                      "the link",
		"run --report /dev/stdout":                          "could forge it",
		"run --report /dev/fd/3 3>&2":                       "could forge it",
		"run --report /dev/fd/9":                            "not passed",
		"run --report ~/same --events ~/same":               "of their own",
		"run --events /dev/null --answers answers":          "answers of its own",
		"exec --report inside " + b.id:                      "can reach",
		"exec --report folder/precious " + b.id:             "the link",
		"exec --events /dev/fd/3 3>inside " + b.id:          "can reach",
		"run --events events":                               "another egressbox is using it",
		"exec --report ~/report " + b.id:                    "another egressbox is using it",
		"exec --events /dev/null --answers answers " + b.id: "can reach",
	} {
		u.Exec("sh", "-c", "egressbox "+script+" touch ran").WantStatus(125).WantStderr(why)
	}
	same(t, u.Exists("ran"), false)
	same(t, u.ReadFile(precious), "kept")
	u.Exec("sh", "-c", "egressbox exec --report /dev/fd/3 "+b.id+" touch ran 3>&1 >&2").WantStatus(0).WantStdout(`"status":0`)
	same(t, u.Exists("ran"), true)
}

func TestASummaryKeepsTheSandboxsTextAsText(t *testing.T) {
	t.Parallel()
	u, blocked := newUser(t), testnet.NewHost(t)
	const hostile = "`<img src=x>[a](b)\n# @all"
	u.Run("run", "--report", u.Path("~/summary.md"), "--env", "NAME="+hostile, "--", "sh", "-c", `echo x >~/"$NAME"; `+proxied+blocked.Name).WantStatus(22)
	page := u.ReadFile("~/summary.md")
	var markup, text string
	for i, part := range strings.Split(page, "`") {
		if i%2 == 0 {
			markup += part
		} else if text += part; strings.Contains(part, "\n") {
			t.Errorf("a code span is left open:\n%s", page)
		}
	}
	if strings.ContainsAny(markup, "<[@") || !strings.Contains(text, "<img src=x>") || !strings.Contains(text, blocked.Address(80)) {
		t.Errorf("the summary is:\n%s", page)
	}
}
