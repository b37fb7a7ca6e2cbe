package hostlookup

import (
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxDomains bounds the queries that one name costs.
	maxDomains = 32
	maxNdots   = 15 // as in the C library
)

// Expand returns the names that this machine's resolver tries for name, in its order.
// It reads the settings each time, since a VPN changes them.
func Expand(name string) []string { return readSettings().expand(name, isInHostsFile) }

// ExpandForOthers is Expand for the clients of other machines, which mean a name with a dot as it stands.
func ExpandForOthers(name string) []string {
	settings := readSettings()
	settings.ndots = min(settings.ndots, 1)
	return settings.expand(name, isInHostsFile)
}

func isInHostsFile(name string) bool {
	_, err := fromHostsFile(context.Background(), "ip", name)
	return err == nil
}

// searchSettings are those of resolv.conf(5).
type searchSettings struct {
	list       SearchList
	ndots      int
	noTLDQuery bool
}

func readSettings() searchSettings {
	text, err := os.ReadFile("/etc/resolv.conf")
	if err != nil {
		return searchSettings{}
	}
	hostname, _ := os.Hostname()
	return parseSettings(string(text), hostname, os.LookupEnv)
}

func parseSettings(text, hostname string, lookUpEnv func(string) (string, bool)) searchSettings {
	_, ownDomain, _ := strings.Cut(hostname, ".")
	domains := []string{ownDomain}
	var options []string
	for line := range strings.Lines(text) {
		if comment := strings.IndexAny(line, "#;"); comment >= 0 {
			line = line[:comment]
		}
		switch words := strings.Fields(line); {
		case len(words) < 2:
		case words[0] == "search":
			domains = words[1:]
		case words[0] == "domain":
			domains = words[1:2]
		case words[0] == "options":
			options = append(options, words[1:]...)
		}
	}
	if value, isSet := lookUpEnv("LOCALDOMAIN"); isSet {
		domains = strings.Fields(value)
	}
	settings := searchSettings{list: NewSearchList(domains[:min(len(domains), maxDomains)]), ndots: 1}
	more, _ := lookUpEnv("RES_OPTIONS")
	for _, option := range append(options, strings.Fields(more)...) {
		if value, ok := strings.CutPrefix(option, "ndots:"); ok {
			if ndots, err := strconv.Atoi(value); err == nil {
				settings.ndots = min(ndots, maxNdots)
			}
		}
		settings.noTLDQuery = settings.noTLDQuery || option == "no-tld-query"
	}
	return settings
}

func (s searchSettings) expand(name string, isInHostsFile func(string) bool) []string {
	if len(s.list) == 0 || len(s.list.Bases(name)) > 0 { // A name under a search domain is written in full.
		return []string{name}
	}
	var expansions []string
	for _, domain := range s.list {
		expansions = append(expansions, name+"."+domain)
	}
	switch dots := strings.Count(name, "."); {
	case dots >= s.ndots:
		return slices.Insert(expansions, 0, name)
	case isInHostsFile(name):
		return []string{name}
	case dots == 0 && s.noTLDQuery:
		return expansions
	default:
		return append(expansions, name)
	}
}
