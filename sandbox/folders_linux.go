package sandbox

import (
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// A tmpfs lasts while a folder of it is open, so these descriptors let the host read one after the sandbox has died.

// foldersPerMessage is within the kernel's SCM_MAX_FD.
const foldersPerMessage = 250

// sendFolders runs in init.
func sendFolders(paths []string) error {
	defer unix.Close(foldersFD)
	for batch := range slices.Chunk(paths, foldersPerMessage) {
		if err := sendBatch(batch); err != nil {
			return err
		}
	}
	return nil
}

func sendBatch(paths []string) error {
	var fds []int
	for _, path := range paths {
		fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return fmt.Errorf("cannot open %s: %w", path, err)
		}
		defer unix.Close(fd)
		fds = append(fds, fd)
	}
	return os.NewSyscallError("sendmsg", unix.Sendmsg(foldersFD, []byte{0}, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL|unix.MSG_DONTWAIT))
}

// receiveFolders takes what init sent before it started the command. It stops where the host runs out of descriptors.
func receiveFolders(init *net.UnixConn, paths []string) map[string]*os.Root {
	folders := map[string]*os.Root{}
	for batch := range slices.Chunk(paths, foldersPerMessage) {
		control := make([]byte, unix.CmsgSpace(len(batch)*binary.Size(int32(0))))
		_, length, _, _, err := init.ReadMsgUnix([]byte{0}, control)
		if err != nil {
			break
		}
		messages, _ := unix.ParseSocketControlMessage(control[:length])
		if len(messages) == 0 {
			break
		}
		fds, _ := unix.ParseUnixRights(&messages[0])
		for i, fd := range fds {
			if root, err := os.OpenRoot(descriptorPath(fd)); err == nil {
				folders[batch[i]] = root
			}
			unix.Close(fd)
		}
	}
	return folders
}
