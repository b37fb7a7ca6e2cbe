// Package layout_test holds the source to docs/architecture.md: who imports whom, and who starts a program.
package layout_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
)

const module = "github.com/egressbox/egressbox"

// A pkg is a package of the product, named from the module's root, which is ".".
type pkg struct {
	name, dir, doc       string
	imports, deps, files []string
}

func productPackages(t *testing.T, goos string) (packages []pkg) {
	t.Helper()
	const format = "{{.ImportPath}}|{{.Dir}}|{{join .Imports \" \"}}|{{join .Deps \" \"}}|{{join .GoFiles \" \"}}|{{.Doc}}"
	list := exec.Command(testneed.Program(t, "go", "golang-go"), "list", "-f", format, module+"/...")
	list.Env = append(list.Environ(), "GOOS="+goos, "CGO_ENABLED=0")
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(strings.NewReplacer(module+"/", "./", module, ".").Replace(string(output))) {
		f := strings.SplitN(strings.TrimSpace(line), "|", 6)
		if !isAmong(f[0], "./test ./tools ./internal/testkit") {
			packages = append(packages, pkg{f[0], f[1], f[5], strings.Fields(f[2]), strings.Fields(f[3]), strings.Fields(f[4])})
		}
	}
	return packages
}

// isAmong reports whether a package is one of a list, or lies below one.
func isAmong(name, list string) bool {
	return slices.ContainsFunc(strings.Fields(list), func(each string) bool { return name == each || each != "." && strings.HasPrefix(name, each+"/") })
}

// helpers know nothing of the product, and any package may use them.
const helpers = "fsutil envlist sensitive printable hostdial hostlookup relay notice dirwatch fdpass unixsock output events/queue netsetup"

// mayImport gives each package's imports beside the helpers and its own folders, with "internal/" left out.
// A package without a row has that of the folder above it.
var mayImport = map[string]string{
	"policy": "", "bridge": "", "proxy": "policy namesearch originctx", "dnsfilter": "policy namesearch", "metrics": "policy", "namesearch": "policy",
	"approvals": "policy hosttrust originctx",
	"originctx": "policy",
	"sandbox":   "bridge hosttrust headstart",

	"fsutil": "", "envlist": "", "sensitive": "", "printable": "", "hostdial": "", "hostlookup": "", "relay": "", "notice": "", "dirwatch": "", "fdpass": "", "events/queue": "", "netsetup": "", "unixsock": "", "output": "", "hosttrust": "",
	"procscan":                 "policy",
	"headstart":                "",
	"cli/earlyrun":             "cli/descriptors headstart sandbox",
	"earlyinit":                "sandbox",
	"workspace/dirs":           "",
	"workspace/project":        "",
	"config":                   "policy sandbox hosttrust toolsettings/packagetool workspace/dirs",
	"workspace":                "policy config hosttrust",
	"fileview/protect":         "hosttrust",
	"toolsettings/packagetool": "",
	"toolsettings":             "policy config hosttrust gatehook",
	"gatehook":                 "",
	"login":                    "policy config broker/secret toolsettings/seed",
	"fileview":                 "sandbox config hosttrust gatehook toolsettings workspace/dirs workspace/project",
	"overlay":                  "sandbox hosttrust fileview/protect fileview/autorun workspace/project",
	"commandgate":              "policy sandbox config",
	"publish":                  "config",
	"audit":                    "policy",
	"terminal":                 "policy approvals",
	"broker":                   "policy proxy approvals config hosttrust login originctx",
	"egress":                   "policy proxy dnsfilter approvals bridge broker config hosttrust procscan",
	"daemon/runlink":           "policy approvals",
	"events":                   "policy proxy approvals audit daemon/runlink",
	"launch": "policy proxy approvals bridge sandbox broker commandgate config egress events fileview gatehook hosttrust login overlay procscan publish workspace " +
		"daemon/runlink",
	".":                  "policy proxy approvals sandbox config earlyinit events launch",
	"attach":             "policy proxy approvals bridge broker config egress events procscan workspace daemon/runlink",
	"report":             "policy proxy approvals events hosttrust fileview/quarantine",
	"live":               "",
	"cli/job":            "",
	"cli/caller":         "cli/descriptors cli/job live",
	"cli/descriptors":    "",
	"cli/earlyexec":      "cli/caller cli/descriptors cli/job live workspace/dirs",
	"daemon/api":         "policy approvals metrics audit daemon/runlink",
	"daemon/sharedproxy": "policy proxy approvals broker config egress events workspace daemon/api",
	"daemon":             "policy broker config events launch workspace",
	"cli": ". policy proxy approvals sandbox metrics attach broker config egress events fileview headstart hosttrust launch live report terminal workspace " +
		"daemon/api daemon/runlink",
	"cmd/egressbox": "policy approvals attach audit cli config daemon fileview/cachestore headstart launch login overlay workspace",
}

func short(name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(name, "./"), "internal/")
}

func TestPackagesImportOnlyWhatTheyMay(t *testing.T) {
	for _, goos := range []string{"linux", "darwin", "windows"} {
		for _, p := range productPackages(t, goos) {
			row := short(p.name)
			may, found := mayImport[row]
			for !found && strings.Contains(row, "/") {
				row = row[:strings.LastIndex(row, "/")]
				may, found = mayImport[row]
			}
			if !found {
				t.Errorf("%s has no row", p.name)
			}
			for _, imported := range p.imports {
				if imported == "testing" || strings.HasPrefix(imported, ".") && !isAmong(short(imported), row+" "+may+" "+helpers) {
					t.Errorf("on %s, %s imports %s", goos, p.name, imported)
				}
			}
		}
	}
}

func TestEachPackageSaysItsJob(t *testing.T) {
	for _, p := range productPackages(t, "linux") {
		if !strings.HasPrefix(p.doc, "Package ") && !strings.HasPrefix(p.doc, "Command ") {
			t.Errorf("%s opens with %q", p.name, p.doc)
		}
	}
}

// A program that embeds egressbox gets no handler, terminal or metrics that it did not ask for.
func TestTheRootPackageStaysOutOfItsProgramsWay(t *testing.T) {
	packages := productPackages(t, "linux")
	root := packages[slices.IndexFunc(packages, func(p pkg) bool { return p.name == "." })]
	for _, dep := range root.deps {
		if isAmong(dep, "./internal/terminal ./internal/cli ./metrics github.com/prometheus") {
			t.Errorf("the root package depends on %s", dep)
		}
	}
	for _, p := range packages {
		if slices.Contains(root.deps, p.name) || p.name == "." {
			for name, at := range references(t, p) {
				// Init and a hook have the process to themselves.
				if slices.Contains([]string{"os/signal.Notify", "os/signal.NotifyContext", "os.Stdout", "os.Stderr", "fmt.Println", "fmt.Printf", "log.Printf"}, name) {
					for _, file := range slices.DeleteFunc(at, func(file string) bool {
						return file == "./sandbox/init_unix.go" || file == "./internal/gatehook/hook.go"
					}) {
						t.Errorf("%s uses %s", file, name)
					}
				}
			}
		}
	}
}

// These take the process over from their init functions, before the slow ones have run.
func TestEarlyPackagesStayLight(t *testing.T) {
	slow := map[string]string{"./internal/earlyinit": "net/http", "./internal/cli/earlyrun": "net/http", "./internal/cli/earlyexec": "net/url"}
	for _, p := range productPackages(t, "linux") {
		if slices.Contains(p.deps, slow[p.name]) {
			t.Errorf("%s depends on %s", p.name, slow[p.name])
		}
		delete(slow, p.name)
	}
	if len(slow) > 0 {
		t.Errorf("not found: %v", slow)
	}
}
