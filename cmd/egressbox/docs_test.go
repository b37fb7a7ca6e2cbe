package main

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
)

const (
	root     = "../.."
	promises = root + "/test/kernels/promises.txt"
)

// pages returns the README and the manual, by path.
func pages(t *testing.T) map[string]string {
	t.Helper()
	paths, err := filepath.Glob(root + "/docs/*.md")
	must(t, err)
	texts := map[string]string{}
	for _, path := range append(paths, root+"/README.md") {
		texts[filepath.ToSlash(path)] = read(t, path)
	}
	return texts
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// captures returns the first group of each match.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestEverySettingsExampleLoads(t *testing.T) {
	home := t.TempDir()
	request := config.Request{
		Dirs:    dirs.Dirs{Home: home, Config: home, State: home, Cache: home},
		Project: filepath.Join(home, "project"), WorkDir: home, AdminFile: filepath.Join(home, "absent.json"),
		Env: []string{"npm_config_registry=https://npm.test", "GOPROXY=https://go.test"},
	}
	examples := 0
	for page, text := range pages(t) {
		for _, example := range captures("(?s)```jsonc\n(.*?)```", text) {
			examples++
			must(t, os.WriteFile(request.Dirs.SettingsFile(), []byte(example), 0o600))
			if warnings, err := config.Check(request, nil); err != nil || len(warnings) > 0 {
				t.Errorf("%s: %v %v in:\n%s", page, err, warnings, example)
			}
		}
	}
	if examples == 0 {
		t.Error("no examples were found")
	}
}

func TestDocumentedKeysAreReal(t *testing.T) {
	var schema strings.Builder
	must(t, config.WriteSchema(&schema))
	for page, text := range pages(t) {
		for _, key := range captures("`((?:isolation|network|filesystem|environment|approvals|commands|actions)(?:\\.[a-z]\\w*)+)`", text) {
			for part := range strings.SplitSeq(key, ".") {
				if !strings.Contains(schema.String(), `"`+part+`":`) {
					t.Errorf("%s: there is no key %s", page, key)
				}
			}
		}
	}
}

func TestDocumentedCommandLinesUseRealFlags(t *testing.T) {
	for page, text := range pages(t) {
		for _, line := range captures("(?m)(?:^|`|\\$ |bin/)egressbox ([a-z]+ [^`\n|;&#]*)", onlyCode(text)) {
			words := strings.Fields(regexp.MustCompile(`'[^']*'?|"[^"]*"?|\$\([^)]*\)?`).ReplaceAllString(line, "1"))
			chosen, err := findCommand(words[0])
			if err == nil {
				flags, _ := chosen.flags()
				err = flags.Parse(words[1:])
			}
			// Prose may name a flag without its value.
			if err != nil && !strings.Contains(err.Error(), "needs an argument") {
				t.Errorf("%s: egressbox %s: %v", page, line, err)
			}
		}
	}
}

// onlyCode returns the shell blocks and the code spans of a page, one on each line.
func onlyCode(page string) string {
	return strings.Join(append(captures("(?s)```(?:sh|console)\n(.*?)```", page), captures("`([^`\n]+)`", page)...), "\n")
}

func TestLinksLeadSomewhere(t *testing.T) {
	for page, text := range pages(t) {
		for _, link := range captures(`\]\(([^):]+)\)`, text) {
			checkLink(t, page, filepath.Dir(page), link)
		}
	}
}

func TestPagesThatTheCodeNamesExist(t *testing.T) {
	sources := filesWhere(t, func(path string) bool {
		return strings.HasPrefix(path, root+"/packaging/") || strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go")
	})
	named := 0
	for path, text := range sources {
		for _, link := range captures(`\b(docs/[\w-]+\.\w+(?:#[\w-]+)?)`, text) {
			named++
			checkLink(t, path, root, link)
		}
	}
	if named == 0 {
		t.Error("no addresses were found")
	}
}

// filesWhere returns the repository's files that match, by path.
func filesWhere(t *testing.T, matches func(path string) bool) map[string]string {
	t.Helper()
	texts := map[string]string{}
	must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch path = filepath.ToSlash(path); {
		case err != nil:
			return err
		case path == root+"/bin" && entry.IsDir(), entry.Name() == "node_modules" && entry.IsDir():
			return fs.SkipDir
		case entry.Type().IsRegular() && matches(path):
			texts[path] = read(t, path)
		}
		return nil
	}))
	return texts
}

// checkLink follows a link that stands in the file from, and is relative to folder.
func checkLink(t *testing.T, from, folder, link string) {
	t.Helper()
	file, anchor, _ := strings.Cut(link, "#")
	target := from
	if file != "" {
		target = filepath.Join(folder, file)
	}
	if _, err := os.Stat(target); err != nil {
		t.Errorf("%s: %v", from, err)
	} else if anchor != "" && !hasHeading(read(t, target), anchor) {
		t.Errorf("%s: %s has no such heading", from, link)
	}
}

func hasHeading(page, anchor string) bool {
	for _, heading := range captures(`(?m)^#+ (.*)$`, page) {
		plain := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading), "")
		if strings.ReplaceAll(plain, " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestNamedTestsExist(t *testing.T) {
	var sources strings.Builder
	for _, text := range filesWhere(t, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		sources.WriteString(text)
	}
	texts := pages(t)
	texts[promises] = read(t, promises)
	for page, text := range texts {
		for _, name := range captures(`\b((?:Test|Fuzz|Benchmark)[A-Z]\w+)`, text) {
			if !strings.Contains(sources.String(), "func "+name+"(") {
				t.Errorf("%s: there is no %s", page, name)
			}
		}
	}
}

func TestTheListOfPromisesHasThoseOfTheManual(t *testing.T) {
	const testName = `\b(Test[A-Z]\w+)`
	listed := captures(testName, read(t, promises))
	for _, name := range captures(testName, read(t, root+"/docs/security.md")) {
		if !slices.Contains(listed, name) {
			t.Errorf("%s lacks %s", promises, name)
		}
	}
}

func TestTheGoRecipeCompiles(t *testing.T) {
	programs := captures("(?s)```go\n(package .*?)```", read(t, root+"/docs/go.md"))
	if len(programs) != 1 {
		t.Fatalf("found %d programs", len(programs))
	}
	source := filepath.Join(t.TempDir(), "main.go")
	must(t, os.WriteFile(source, []byte(programs[0]), 0o600))
	build := exec.Command(testneed.Program(t, "go", "golang-go"), "build", "-trimpath", "-o", os.DevNull, source)
	build.Env = append(build.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
