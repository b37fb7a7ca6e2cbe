//go:build linux

package workspace

import (
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// BenchmarkWindow measures, from inside and with a command that does nothing else,
// how long a protection stays lost. docs/security.md has the figures.
func BenchmarkWindow(b *testing.B) {
	python := testneed.Program(b, "python3", "python3")
	const readSecret = `
first = None
while True:
    try: open(".env").read()
    except OSError: continue
    first = first or time.monotonic()
    os.pwrite(out, b"%f " % (time.monotonic() - first), 0)`
	const plantSetting = `
input()
while True:
    try: config = open(".git/config", "a"); break
    except OSError: pass
config.write("[core]\npager = planted\n"); config.close()
first = time.monotonic()
while "planted" in open(".git/config").read(): pass
os.write(out, b"%f " % (time.monotonic() - first))`
	for name, c := range map[string]struct{ inside, host string }{
		"replaced": {readSecret, "echo secret >new; mv new .env"},
		"renamed":  {readSecret, "mv .env old; echo secret >.env"},
		"git":      {plantSetting, "git config user.name Other"},
	} {
		b.Run(name, func(b *testing.B) {
			u := testnet.NewUserOnDisk(b, testnet.Ordinary)
			u.WriteSettings(`{"filesystem": {"denyRead": [".env"]}}`)
			outside(u, "git init -q; put .env")
			var windows []float64
			for b.Loop() {
				u.WriteFile("window", "0 ")
				process := u.Start("run", "--git-write", "--", python, "-uc", `import os, time; out = os.open("window", os.O_WRONLY); print("ready")`+c.inside)
				process.WaitFor("ready")
				outside(u, c.host+"; sleep 0.05")
				_, _ = io.WriteString(process.Stdin, "\n") // it may have been killed
				process.Wait()
				seconds, err := strconv.ParseFloat(strings.Fields(u.ReadFile("window"))[0], 64)
				if err != nil {
					b.Fatal(err)
				}
				windows = append(windows, seconds*1000)
			}
			slices.Sort(windows)
			b.ReportMetric(windows[len(windows)/2], "median-ms")
			b.ReportMetric(slices.Max(windows), "longest-ms")
			b.ReportMetric(100*float64(len(windows)-slices.IndexFunc(append(windows, 1), func(ms float64) bool { return ms > 0 }))/float64(len(windows)), "%-exposed")
		})
	}
}
