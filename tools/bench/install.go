package main

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// install has egressbox start as the peers do, and as a package would leave it.
// The test network keeps it on a tmpfs, which is slower to map, and gives each
// sandbox two mounts more: that folder on PATH, and one for an administrator's file.
func (b *bench) install(self []byte) error {
	staged := testnet.Binary(b.t)
	program, err := os.ReadFile(staged)
	if err != nil {
		return err
	}
	folder, err := os.MkdirTemp("/var/tmp", "egressbox-bench")
	if err != nil {
		return err
	}
	b.t.Cleanup(func() { os.RemoveAll(folder) })
	b.egressbox, b.owner = filepath.Join(folder, "egressbox"), filepath.Join(folder, ownerName)

	path := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(entry string) bool { return entry == filepath.Dir(staged) })
	b.user = b.user.WithEnv("PATH=" + strings.Join(path, string(filepath.ListSeparator)))
	return errors.Join(os.WriteFile(b.egressbox, program, 0o755), os.WriteFile(b.owner, self, 0o755), os.Chmod(folder, 0o755), os.Remove("/etc/egressbox"))
}
