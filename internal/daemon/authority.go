package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/egressbox/egressbox/internal/broker"
	"github.com/egressbox/egressbox/internal/broker/authority"
	"github.com/egressbox/egressbox/internal/config"
	"github.com/egressbox/egressbox/policy"
)

// MakeAuthority writes an authority into folder that can vouch only for the hosts that the
// settings intercept, at the top level or in any profile. It returns its files and those hosts.
func MakeAuthority(settings *config.Settings, folder string) (files config.Authority, names []string, err error) {
	var hosts []policy.Rule
	for _, profile := range append([]string{""}, settings.Profiles...) {
		chosen, err := settings.ForProfile(profile)
		if err != nil {
			return files, nil, err
		}
		intercepted, err := broker.Hosts(chosen)
		if err != nil {
			return files, nil, err
		}
		hosts = append(hosts, intercepted...)
	}
	if len(hosts) == 0 {
		return files, nil, fmt.Errorf("%s intercepts no host, and an authority is made for those alone; first add credentials, network.requests or actions", settings.Files.User)
	}
	certificate, key, err := authority.Generate(hosts)
	if err != nil {
		return files, nil, err
	}
	if folder, err = filepath.Abs(folder); err != nil {
		return files, nil, err
	}
	files = config.Authority{CertificateFile: filepath.Join(folder, "authority.pem"), KeyFile: filepath.Join(folder, "authority.key")}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return files, nil, err
	}
	if err := writeNew(files.KeyFile, key, 0o600); err != nil {
		return files, nil, err
	}
	if err := writeNew(files.CertificateFile, certificate, 0o644); err != nil {
		return files, nil, errors.Join(err, os.Remove(files.KeyFile))
	}
	for _, rule := range hosts {
		name, _ := config.SplitRule(rule)
		names = append(names, name)
	}
	slices.Sort(names)
	return files, slices.Compact(names), nil
}

func writeNew(path string, content []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and clients may trust it; choose another folder, or remove it first", path)
	} else if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
