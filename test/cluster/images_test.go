//go:build linux && cluster

package cluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

const (
	imageDir   = shared + "/images"
	dockerfile = "packaging/docker/Dockerfile"
	// imageVersion is given to the build, and expected in the metrics.
	imageVersion = "cluster-test"
	appGreeting  = "hello from a pod"
	// startSignal is the file that the image "slow" waits for before it becomes egressbox.
	startSignal = "/run/egressbox-state/start"
)

// A builder makes images from local files, since the test network has no registry.
type builder struct {
	t *testing.T
	u *testnet.User
}

// buildImages leaves an archive of each image in imageDir.
func buildImages(t *testing.T, tools string) {
	t.Helper()
	must(t, os.MkdirAll(imageDir, 0o755))
	u := newRoot(t)
	storage := u.WriteFile("storage.conf", "[storage]\ndriver = \"vfs\"\ngraphroot = \""+u.Mkdir("graph")+"\"\nrunroot = \""+u.Mkdir("run")+"\"\n")
	b := builder{t, u.WithEnv("CONTAINERS_STORAGE_CONF="+storage, "TMPDIR="+u.Mkdir("tmp"), "BUILDAH_ISOLATION=chroot")}
	// buildah keeps a cache there.
	b.u.Exec("mount", "-t", "tmpfs", "tmpfs", "/var/lib").WantStatus(0)

	b.build("pause", b.root("busybox"), `ENTRYPOINT ["/bin/sleep", "inf"]`)
	b.build("coredns", b.root(filepath.Join(tools, "bin/coredns")), `ENTRYPOINT ["/bin/coredns"]`)
	b.build("prometheus", b.root("prometheus"), `ENTRYPOINT ["/bin/prometheus"]`)
	app := b.root("busybox", "curl")
	b.u.WriteFile(app+"/www/index.html", appGreeting+"\n")
	b.u.WriteFile(app+"/bin/app", readFile(t, "testdata/app.sh"))
	b.build("app", app, `CMD ["/bin/app"]`)
	b.buildShipped()
	b.build("slow", b.root("busybox"), "COPY --from="+image("egressbox")+" /usr/bin/egressbox /bin/",
		`ENTRYPOINT ["/bin/sh", "-c", "until test -e `+startSignal+`; do sleep 0.1; done; exec egressbox \"$@\"", "sh"]`)
	for _, name := range []string{"pause", "coredns", "prometheus", "app", "egressbox", "slow"} {
		b.u.Exec("buildah", "push", "-q", image(name), "docker-archive:"+filepath.Join(imageDir, name)+":"+image(name)).WantStatus(0)
	}
	must(t, os.RemoveAll(u.Project))
}

func image(name string) string { return "localhost/" + name + ":test" }

var libraryPath = regexp.MustCompile(`(?m)(/\S+) \(0x`)

// root returns a new folder with the programs, their libraries, and the test network's authority.
func (b builder) root(programs ...string) string {
	b.t.Helper()
	root, err := os.MkdirTemp(b.u.Project, "root")
	must(b.t, err)
	b.u.WriteFile(root+testnet.CABundle, readFile(b.t, testnet.CABundle))
	must(b.t, os.Chmod(b.u.Mkdir(root+"/tmp"), os.ModeSticky|0o777))
	for _, program := range programs {
		path, err := exec.LookPath(program)
		must(b.t, err)
		b.u.WriteFile(root+"/bin/"+filepath.Base(path), readFile(b.t, path))
		for _, library := range libraryPath.FindAllStringSubmatch(b.u.Exec("ldd", path).Stdout, -1) {
			b.u.WriteFile(root+library[1], readFile(b.t, library[1]))
		}
		if program == "busybox" {
			b.u.Exec("chroot", root, "/bin/busybox", "--install", "-s", "/bin").WantStatus(0)
		}
	}
	return root
}

func (b builder) build(name, root string, lines ...string) {
	b.t.Helper()
	file := b.u.WriteFile(name+".Dockerfile", "FROM scratch\nCOPY . /\n"+strings.Join(lines, "\n"))
	b.u.Exec("buildah", "build", "-q", "-f", file, "-t", image(name), root).WantStatus(0)
}

// buildShipped builds the Dockerfile as it is. Its Go image is a stand-in, with this machine's Go and caches mounted.
func (b builder) buildShipped() {
	b.t.Helper()
	repository, err := filepath.Abs("../..")
	must(b.t, err)
	base := regexp.MustCompile(`golang:\S+`).FindString(readFile(b.t, filepath.Join(repository, dockerfile)))
	b.build("go", b.root("busybox"), "ENV PATH=/usr/local/go/bin:/bin HOME=/tmp GOMODCACHE=/go/modules GOCACHE=/go/cache GOPROXY=off")
	b.u.Exec("buildah", "tag", image("go"), "docker.io/library/"+base).WantStatus(0)

	output, err := exec.Command("go", "env", "GOROOT", "GOMODCACHE", "GOCACHE").Output()
	must(b.t, err)
	folders := strings.Split(string(output), "\n")
	b.u.WithDir(repository).Exec("buildah", "build", "--pull-never", "-f", dockerfile, "--ignorefile", dockerfile+".dockerignore",
		"-v", folders[0]+":/usr/local/go:ro", "-v", folders[1]+":/go/modules:ro", "-v", folders[2]+":/go/cache",
		"--build-arg", "VERSION="+imageVersion, "-t", image("egressbox"), ".").WantStatus(0)
}

func (n *node) loadImages(t *testing.T) {
	t.Helper()
	archives, err := filepath.Glob(imageDir + "/*")
	must(t, err)
	for _, archive := range archives {
		n.run(t, "ctr", "-n", "k8s.io", "images", "import", "--snapshotter=native", archive).WantStatus(0)
		must(t, os.Remove(archive))
	}
}

// shipped returns a manifest from packaging/kubernetes, with nothing changed but the names of its images.
func shipped(t *testing.T, name string) string {
	t.Helper()
	return regexp.MustCompile(`registry\.example\.com/(\w+):latest`).
		ReplaceAllString(readFile(t, "../../packaging/kubernetes/"+name), image("${1}"))
}
