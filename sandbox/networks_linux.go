package sandbox

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A network is a network namespace, each of which has a list of Unix sockets of its own.
type network struct {
	processes []string // their folders in /proc, by rising id
	names     []string // what its sockets are bound to
}

// listNetworks returns ours, and the others that have a socket with a path. It needs no right over their processes.
func listNetworks() (own network, others []network, err error) {
	const list = "/net/unix"
	var ours, file unix.Stat_t
	if own.names, err = readSocketNames("/proc/self" + list); err != nil {
		return own, nil, err
	}
	if err = unix.Stat("/proc/self"+list, &ours); err != nil {
		return own, nil, err
	}
	proc, err := os.Open("/proc")
	if err != nil {
		return own, nil, err
	}
	defer proc.Close()
	entries, err := proc.Readdirnames(0)
	if err != nil {
		return own, nil, err
	}
	// The list has one inode number for each namespace.
	processes := map[uint64][]string{}
	for _, id := range entries {
		if id[0] >= '1' && id[0] <= '9' && unix.Stat("/proc/"+id+list, &file) == nil {
			processes[file.Ino] = append(processes[file.Ino], "/proc/"+id)
		}
	}
	own.processes = processes[ours.Ino]
	delete(processes, ours.Ino)
	for _, members := range processes {
		for _, process := range members {
			names, err := readSocketNames(process + list)
			if err != nil {
				continue // it has ended
			}
			if len(names) > 0 {
				others = append(others, network{members, names})
			}
			break
		}
	}
	return own, others, nil
}

func readSocketNames(list string) ([]string, error) {
	text, err := os.ReadFile(list)
	return parseSocketNames(string(text)), err
}

// parseSocketNames leaves out abstract names. The kernel escapes nothing, so a line that is no record continues a name.
func parseSocketNames(text string) (names []string) {
	_, text, _ = strings.Cut(text, "\n")
	for line := range strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n") {
		if name, isRecord := socketName(line); isRecord {
			names = append(names, name)
		} else if len(names) > 0 {
			names[len(names)-1] += "\n" + line
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" || name[0] == '@' })
	// Each accepted connection repeats its listener's name.
	slices.Sort(names)
	return slices.Compact(names)
}

// socketName reads "Num: RefCount Protocol Flags Type St Inode Path", where a short Inode is padded.
func socketName(line string) (name string, isRecord bool) {
	const fieldsBeforeName = 7
	for i := range fieldsBeforeName {
		var field string
		field, line, _ = strings.Cut(strings.TrimLeft(line, " "), " ")
		if field == "" || i == 0 && !strings.HasSuffix(field, ":") {
			return "", false
		}
	}
	return line, true
}

// workingFolders has those of the processes that we may look at, as they would spell them.
func (n network) workingFolders() (folders []string) {
	for _, process := range n.processes {
		if folder, err := os.Readlink(process + "/cwd"); err == nil {
			folders = append(folders, folder)
		}
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

// mountTables has the first process's and the last one's. A table is slow to read, and a container has but one.
func (n network) mountTables() (tables []mountTable) {
	for _, process := range slices.Compact([]string{n.processes[0], n.processes[len(n.processes)-1]}) {
		text, _ := os.ReadFile(process + "/mountinfo") // it may have ended
		tables = append(tables, parseMountTable(text))
	}
	return tables
}
