// Package ocihook reads what a container runtime gives a hook, and judges whether that container can be filtered.
package ocihook

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// profileAnnotation asks for the filter. Its value names a profile.
const profileAnnotation = "egressbox.profile"

// A Container has its namespaces, and has run nothing yet.
type Container struct {
	PID           int
	Name, Profile string
	// Bundle is a folder that the container cannot see, and that goes with it.
	Bundle string
	// ResolvConf is empty unless the engine mounts one.
	ResolvConf string
}

// state is what the runtime writes to a hook.
type state struct {
	ID, Bundle, Status string
	PID                int
}

// spec is the part of the bundle's config.json that matters here.
type spec struct {
	Annotations map[string]string
	Mounts      []struct{ Destination, Source string }
	Process     struct{ Capabilities map[string][]string }
	Linux       struct{ Namespaces []struct{ Type, Path string } }
}

// Read takes the runtime's state, and fails for a container that must not start.
func Read(input io.Reader) (Container, error) {
	const maxState = 16 << 20
	var now state
	if err := json.NewDecoder(io.LimitReader(input, maxState)).Decode(&now); err != nil || now.PID <= 0 || now.ID == "" || !filepath.IsAbs(now.Bundle) {
		return Container{}, errors.New("standard input is not the state of a container; --oci-hook is for a container runtime to call")
	}
	if now.Status != "creating" && now.Status != "created" {
		return Container{}, fmt.Errorf("the container is already %s; install the hook for the stage createRuntime", now.Status)
	}
	var config spec
	if err := readJSON(filepath.Join(now.Bundle, "config.json"), &config); err != nil {
		return Container{}, err
	}
	stored, err := findStored(now)
	if err != nil {
		return Container{}, err
	}
	for _, check := range []func() error{stored.checkImage, config.checkAnnotation, config.checkNetwork, config.checkCapabilities} {
		if err := check(); err != nil {
			return Container{}, err
		}
	}
	container := Container{PID: now.PID, Name: stored.name(), Profile: config.Annotations[profileAnnotation], Bundle: now.Bundle}
	for _, mount := range config.Mounts {
		if mount.Destination == "/etc/resolv.conf" {
			container.ResolvConf = mount.Source
		}
	}
	return container, nil
}

func readJSON(path string, into any) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(content, into); err != nil {
		return fmt.Errorf("cannot read %s: %w", path, err)
	}
	return nil
}

// checkAnnotation meets misspellings because the hook's JSON matches them, so that they leave no container unfiltered.
func (s spec) checkAnnotation() error {
	if s.Annotations[profileAnnotation] == "" {
		return fmt.Errorf("the container names no profile; give it --annotation %s=NAME, with one of the profiles in your settings", profileAnnotation)
	}
	return nil
}

func (s spec) checkNetwork() error {
	for _, namespace := range s.Linux.Namespaces {
		if namespace.Type != "network" {
			continue
		}
		// The others there have capabilities of their own, and would lose their network when this one ends.
		if strings.HasPrefix(namespace.Path, "/proc/") || s.Annotations["io.kubernetes.cri-o.SandboxID"] != "" {
			return errors.New("the container joins the network of a pod or of another container; " +
				"put the annotation on the container that owns it, or filter a pod with egressbox attach --pid or --self")
		}
		return nil
	}
	return errors.New("the container shares the host's network, which the hook does not filter; leave out --network host")
}

// checkCapabilities makes no exception for a network without interfaces, since an engine may add one after the hook.
func (s spec) checkCapabilities() error {
	if s.Process.Capabilities == nil {
		return errors.New("the container's capabilities are not limited, so it could get round the filter; list them in its config.json")
	}
	held := slices.Concat(slices.Collect(maps.Values(s.Process.Capabilities))...)
	for _, name := range []string{"NET_ADMIN", "NET_RAW"} {
		if slices.ContainsFunc(held, func(each string) bool { return strings.TrimPrefix(strings.ToUpper(each), "CAP_") == name }) {
			return fmt.Errorf("the container has the capability %s, and could get round the filter; run it without --privileged, and with --cap-drop %[1]s", name)
		}
	}
	return nil
}
