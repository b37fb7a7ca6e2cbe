package macos

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"go/version"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/egressbox/egressbox/internal/gatehook"
	"github.com/egressbox/egressbox/internal/testkit/testneed"
)

// newOrigin serves one answer on the host's loopback, and counts the requests that arrive.
// With TLS, its certificate is in the project's ca.pem.
func (u user) newOrigin(withTLS bool, status int, body string) (port string, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	if withTLS {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		u.must(err)
		own := &x509.Certificate{
			Subject: pkix.Name{CommonName: "localhost"}, DNSNames: []string{"localhost"}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
			NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		}
		certificate, err := x509.CreateCertificate(rand.Reader, own, own, key.Public(), key)
		u.must(err)
		u.write("app/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
		server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}
		server.StartTLS()
	} else {
		server.Start()
	}
	u.Cleanup(server.Close)
	return portOf(server.Listener), requests
}

func TestStoppedCommandGoesOn(t *testing.T) {
	// The child cannot see the stop, so it wakes its parent for as long as that lives.
	newUser(t).want(7, script(`(while sleep 1; do kill -CONT $$; done) >/dev/null 2>&1 & kill -STOP $$; exit 7`)...)
}

func TestHereDocuments(t *testing.T) {
	u := newUser(t)
	u.write("app/here.sh", "cat <<END\ntext\nEND\n")
	u.want(0, script(`/bin/sh here.sh | grep text; no 'touch /var/tmp/sh-thd-1'; no 'touch /tmp/sh-thd-1'`)...)
	u.want(0, script(`/bin/zsh here.sh | grep text; cd "$TMPDIR"; /bin/sh "$OLDPWD/here.sh" | grep text`, "--sandbox", "read-only")...)
}

func TestBunNeedsNoListOfTheFoldersAbove(t *testing.T) {
	u := newUser(t).with("bun")
	u.write("app/package.json", `{"scripts": {"show": "bun show.js"}}`)
	u.write("app/show.js", "console.log(process.env.WORD)")
	u.want(0, script(`no 'ls ..'; bun run show | grep -x passed`, "--env", "WORD=passed")...)
}

func TestClaudeCodeReachesItsModel(t *testing.T) {
	u := newUser(t).with("claude")
	port, requests := u.newOrigin(false, http.StatusBadRequest, `{"type": "error", "error": {"type": "invalid_request_error", "message": "the stand-in"}}`)
	u.want(0, script(`ANTHROPIC_API_KEY=none ANTHROPIC_BASE_URL=http://127.0.0.1:`+port+` claude -p hello | grep 'the stand-in'`, "--allow", "localhost:"+port, "--ask", "never")...)
	if requests.Load() == 0 {
		t.Error("no request arrived")
	}
}

func TestAgentsFoldersLast(t *testing.T) {
	u := newUser(t)
	u.want(0, script(`echo a >"$CLAUDE_CONFIG_DIR/note"; echo b >"$CODEX_HOME/note"; touch "$CLAUDE_CODE_TMPDIR/note"`, "--preset", "claude", "--preset", "codex")...)
	u.want(0, script(`grep a ~/.claude/note; grep b ~/.codex/note`, "--preset", "claude", "--preset", "codex")...)
}

func TestAgentHasTheUsersInstructionsAndTheGate(t *testing.T) {
	u := newUser(t)
	u.write("dotfiles/CLAUDE.md", "be brief")
	u.write(".claude/history.jsonl", "private")
	u.must(os.Symlink("../dotfiles/CLAUDE.md", filepath.Join(u.home, ".claude/CLAUDE.md")))
	u.want(0, script(`
		grep brief "$CLAUDE_CONFIG_DIR/CLAUDE.md"; no 'echo more >>"$CLAUDE_CONFIG_DIR/CLAUDE.md"'; no 'cat `+u.home+`/.claude/history.jsonl'`, "--preset", "claude")...)

	u.settings(`{"commands": {"rules": [{"prefix": ["npm", "publish"], "decision": "deny"}]}}`)
	u.write("app/hook.sh", `printf '{"tool_input": {"command": "npm %s"}}' "$1" | `+gatehook.ShellCommand)
	u.want(0, "run", "--preset", "claude", "--", "sh", "hook.sh", "test")
	u.want(2, "run", "--preset", "claude", "--", "sh", "hook.sh", "publish")
}

func TestNodeFindsProgramsPastAClosedFolder(t *testing.T) {
	u := newUser(t).with("node")
	u.write("closed/bin/note", "")
	u.settings(`{"filesystem": {"denyRead": ["~/closed"]}}`)
	u.path = filepath.Join(u.home, "closed/bin") + ":" + u.path
	u.want(0, "run", "--", "node", "-e", `child_process.execFileSync("true")`)
}

func TestWatchingAFolderNeedsTheSetting(t *testing.T) {
	u := newUser(t).with("node")
	watch := []string{"run", "--", "node", "-e", `
		fs.watch(".", () => process.exit(0)).on("error", () => process.exit(3));
		setInterval(() => fs.writeFileSync("changed", ""), 100);
		setTimeout(() => process.exit(3), 10000);
		process.on("uncaughtException", () => process.exit(3))`}
	u.want(3, watch...)
	u.settings(`{"isolation": {"allowFileEvents": true}}`)
	u.want(0, watch...)
}

func TestPythonHasProcessPoolsButNoSharedMemory(t *testing.T) {
	u := newUser(t).with("python3")
	u.want(0, script(`
		python3 -c 'import concurrent.futures as f; assert f.ProcessPoolExecutor(1).submit(abs, -1).result() == 1'
		no 'python3 -c "from multiprocessing import shared_memory as m; m.SharedMemory(create=True, size=1).unlink()"'`)...)
}

func TestOpenMPStarts(t *testing.T) {
	u := newUser(t).with("python3")
	for _, prefix := range []string{"/opt/homebrew", "/usr/local"} {
		library := prefix + "/opt/libomp/lib/libomp.dylib"
		if _, err := os.Stat(library); err == nil {
			u.want(0, script(`python3 -c 'import ctypes; assert ctypes.CDLL("`+library+`").omp_get_max_threads() > 0' 2>said; [ ! -s said ]`)...)
			return
		}
	}
	testneed.Missing(t, "Homebrew's libomp")
}

func TestPipVerifiesWithoutTheTrustService(t *testing.T) {
	u := newUser(t).with("pip3")
	port, requests := u.newOrigin(true, http.StatusNotFound, "")
	download := `pip3 download --disable-pip-version-check --retries 0 --cert ca.pem --index-url https://localhost:` + port + ` absent`
	flags := []string{"--preset", "pypi", "--allow", "localhost:" + port, "--ask", "never"}
	if u.want(1, script("PIP_USE_DEPRECATED= "+download, flags...)...); requests.Load() != 0 {
		t.Error("pip verified the server without the option: it is older than 24.2, or trustd is open")
	}
	if u.want(1, script(download, flags...)...); requests.Load() == 0 {
		t.Error("pip did not reach the index")
	}
}

func TestGoVerifiesWithoutTheTrustServiceFrom127(t *testing.T) {
	u := newUser(t)
	port, requests := u.newOrigin(true, http.StatusOK, "")
	u.write("app/go.mod", "module get\ngo 1.22\n")
	u.write("app/main.go", `package main; import ("fmt"; "net/http"; "os"); func main() { _, err := http.Get(os.Args[1]); fmt.Print(err) }`)
	build := exec.CommandContext(t.Context(), filepath.Join(goRoot(u), "bin", "go"), "build", "-o", "get")
	build.Dir = u.project
	u.must(build.Run())
	said := u.want(0, script(`[ -s "$SSL_CERT_FILE" ]; SSL_CERT_FILE=ca.pem ./get https://localhost:`+port, "--allow", "localhost:"+port)...)
	isNew := version.Compare(runtime.Version(), "go1.27") >= 0
	if (requests.Load() > 0) != isNew || strings.Contains(said, "OSStatus") == isNew {
		t.Errorf("%s: %d requests, and the error %s", runtime.Version(), requests.Load(), said)
	}
}

// goRoot is that of the toolchain which go.mod chose for the tests.
func goRoot(u user) string {
	root, err := exec.CommandContext(u.Context(), "go", "env", "GOROOT").Output()
	u.must(err)
	return strings.TrimSpace(string(root))
}

func TestJavaReachesAnAllowedPort(t *testing.T) {
	u := newUser(t).with("java")
	port, requests := u.newOrigin(false, http.StatusOK, "")
	u.write("app/Get.java", `class Get { public static void main(String[] a) throws Exception {
		java.io.File.createTempFile("note", null);
		new java.io.File(System.getProperty("user.home"), ".java").createNewFile();
		java.net.URI.create(a[0]).toURL().openStream().close();
	} }`)
	if u.want(0, script("java Get.java http://127.0.0.1:"+port, "--allow", "localhost:"+port)...); requests.Load() != 1 {
		t.Errorf("%d requests arrived", requests.Load())
	}
}

func TestMavenDownloadsThroughTheProxy(t *testing.T) {
	u := newUser(t).with("mvn")
	const parent = `<groupId>test</groupId><artifactId>parent</artifactId><version>1</version>`
	port, requests := u.newOrigin(false, http.StatusOK, `<project><modelVersion>4.0.0</modelVersion>`+parent+`<packaging>pom</packaging></project>`)
	u.write(".m2/settings.xml", `<settings><mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf><url>http://host.egressbox.internal:`+port+`</url></mirror></mirrors></settings>`)
	u.write("app/pom.xml", `<project><modelVersion>4.0.0</modelVersion><parent>`+parent+`</parent><artifactId>app</artifactId></project>`)
	flags := []string{"--preset", "maven", "--allow", "localhost:" + port, "--ask", "never"}
	if u.want(0, script("mvn --batch-mode --lax-checksums validate", flags...)...); requests.Load() == 0 {
		t.Error("no request arrived")
	}
	u.want(0, script("mvn --batch-mode --offline validate", flags...)...)
}
