package sandbox

import (
	"path"
	"strings"

	"github.com/egressbox/egressbox/internal/fsutil"
)

// A mountTable is a process's mountinfo.
type mountTable []mounted

// A mounted says that a path of a file system shows at a point.
type mounted struct {
	origin
	point    string
	writable bool
}

// An origin names a file alike in every mount namespace.
type origin struct{ device, path string }

var unescapeMountPath = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

func parseMountTable(text []byte) (table mountTable) {
	for line := range strings.Lines(string(text)) {
		if fields := strings.SplitN(line, " ", 7); len(fields) == 7 {
			table = append(table, mounted{
				origin{fields[2], unescapeMountPath.Replace(fields[3])}, unescapeMountPath.Replace(fields[4]), strings.HasPrefix(fields[5], "rw"),
			})
		}
	}
	return table
}

// originOf takes a path with no link in it.
func (t mountTable) originOf(name string) origin {
	var nearest mounted
	for _, m := range t {
		if len(m.point) >= len(nearest.point) && fsutil.Within(name, m.point) {
			nearest = m
		}
	}
	return origin{nearest.device, rebase(name, nearest.point, nearest.path)}
}

// pathsOf returns each path at which the file shows, unless another mount covers it.
func (t mountTable) pathsOf(file origin) (paths []string) {
	for _, m := range t {
		if m.device == file.device && fsutil.Within(file.path, m.path) {
			paths = append(paths, rebase(file.path, m.path, m.point))
		}
	}
	return paths
}

// rebase moves name, which lies within from, to the same place within to.
func rebase(name, from, to string) string { return path.Join(to, name[len(from):]) }
