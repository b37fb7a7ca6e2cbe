package attach

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/miekg/dns"

	"github.com/egressbox/egressbox/policy"
)

const resolvConf = "/etc/resolv.conf"

// searchList returns the domains that the clients put after a name, as far as they can be known. Engines give a container the host's.
func searchList(options Options) []string {
	folder, name := "", filepath.Base(resolvConf)
	switch target := options.Target; {
	case options.ResolvConf != "":
		folder, name = filepath.Split(options.ResolvConf)
	case target.PID != 0:
		folder, name = "/proc/"+strconv.Itoa(target.PID)+"/root", resolvConf[1:]
	case target.Netns != "":
		folder = filepath.Join("/etc/netns", filepath.Base(target.Netns)) // as for `ip netns exec`
	}
	if root, err := os.OpenRoot(folder); err == nil {
		defer root.Close()
		if file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
			return searchListIn(file)
		}
	}
	if file, err := os.Open(resolvConf); err == nil {
		return searchListIn(file)
	}
	return nil
}

// searchListIn closes the file, which a container may have written.
func searchListIn(file *os.File) (domains []string) {
	const maxSize, maxDomains = 64 << 10, 32
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(file, maxSize)) // what was read still holds
	settings, err := dns.ClientConfigFromReader(bytes.NewReader(text))
	if err != nil {
		return nil
	}
	for _, domain := range settings.Search[:min(len(settings.Search), maxDomains)] {
		if host, err := policy.ParseHost(strings.TrimSuffix(domain, ".")); err == nil && host.IsName() {
			domains = append(domains, host.String())
		}
	}
	return domains
}
