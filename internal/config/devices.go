package config

import (
	"errors"
	"path"
	"strings"
)

// checkDevice takes a glob, since a GPU is several nodes in /dev itself.
func checkDevice(text string) error {
	if _, err := path.Match(text, ""); err != nil || !strings.HasPrefix(path.Clean(text), "/dev/") {
		return errors.New("name a device or a folder of them below /dev, such as /dev/dri, /dev/kvm or /dev/nvidia*")
	}
	return nil
}

func devicePath(text string, source Source) Path {
	return Path{Path: path.Clean(text), IsGlob: strings.ContainsAny(text, "*?["), Source: source}
}

func deviceShape() shape[[]Path] {
	return refined(plainText(), func(n node, text string) ([]Path, error) {
		if err := checkWritten(text); err != nil {
			return nil, n.errorf("%v", err)
		}
		if err := checkDevice(grantedFolder(text)); err != nil {
			return nil, n.errorf("%.80q: %v", text, err)
		}
		return []Path{devicePath(grantedFolder(text), n.source())}, nil
	})
}
