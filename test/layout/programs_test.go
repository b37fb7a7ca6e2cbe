package layout_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// references returns the files in which a package uses each name of another, such as "os/exec.Command".
func references(t *testing.T, p pkg) map[string][]string {
	t.Helper()
	found := map[string][]string{}
	for _, name := range p.files {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(p.dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		imported := map[string]string{}
		for _, spec := range file.Imports {
			full := strings.Trim(spec.Path.Value, `"`)
			if spec.Name == nil {
				imported[path.Base(full)] = full
			} else if imported[spec.Name.Name] = full; spec.Name.Name == "." {
				t.Errorf("%s/%s has a dot import, which hides what it uses", p.name, name)
			}
		}
		ast.Inspect(file, func(node ast.Node) bool {
			if selector, ok := node.(*ast.SelectorExpr); ok {
				if from, ok := selector.X.(*ast.Ident); ok && imported[from.Name] != "" {
					used := imported[from.Name] + "." + selector.Sel.Name
					found[used] = append(found[used], p.name+"/"+name)
				}
			}
			return true
		})
	}
	return found
}

func TestOnlyHosttrustStartsAProgramOnTheHost(t *testing.T) {
	starters := strings.Fields(`os/exec.Command os/exec.CommandContext os/exec.Cmd os/exec.LookPath os.StartProcess
		syscall.Exec syscall.ForkExec syscall.StartProcess syscall.CreateProcess syscall.SYS_EXECVE syscall.SYS_EXECVEAT
		golang.org/x/sys/unix.Exec golang.org/x/sys/unix.SYS_EXECVE golang.org/x/sys/unix.SYS_EXECVEAT
		golang.org/x/sys/windows.CreateProcess golang.org/x/sys/windows.ShellExecute
		golang.org/x/sys/execabs.Command golang.org/x/sys/execabs.CommandContext mvdan.cc/sh/v3/interp.New`)
	// These start the sandbox's own command.
	mayStart := []string{"./sandbox/init_unix.go", "./sandbox/leader_unix.go", "./sandbox/process_windows.go"}
	// The app back end would start anything, so its callers count too.
	mayLaunch := []string{"./internal/launch/process.go", "./internal/launch/life.go", "./internal/launch/probe.go"}
	inHosttrust := 0
	for _, goos := range []string{"linux", "darwin", "windows"} {
		for _, p := range productPackages(t, goos) {
			for name, files := range references(t, p) {
				for _, file := range files {
					switch isStarter := slices.Contains(starters, name); {
					case isStarter && p.name == "./internal/hosttrust":
						inHosttrust++
					case isStarter && !slices.Contains(mayStart, file), (name == module+"/sandbox.Start" || name == module+"/sandbox.Open") && !slices.Contains(mayLaunch, file):
						t.Errorf("%s uses %s; start programs through package hosttrust", file, name)
					}
				}
			}
		}
	}
	if inHosttrust == 0 {
		t.Error("the search does not even find hosttrust's own calls")
	}
}
