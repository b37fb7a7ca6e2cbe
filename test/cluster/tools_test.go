//go:build linux && cluster

package cluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egressbox/egressbox/internal/testkit/testneed"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// toolsVariable names the folder that install.sh filled.
const toolsVariable = "EGRESSBOX_TEST_CLUSTER_TOOLS"

// needTools returns that folder, or names all that is missing.
func needTools(t *testing.T) string {
	t.Helper()
	tools := os.Getenv(toolsVariable)
	if tools == "" {
		testneed.Missing(t, toolsVariable+" is not set: run make test-cluster")
	}
	inTools := func(name string) string { return filepath.Join(tools, "bin", name) }
	var missing []string
	for _, need := range []struct{ program, from string }{
		{"buildah", "Debian package buildah"},
		{"busybox", "Debian package busybox-static"},
		{"conntrack", "Debian package conntrack"},
		{"containerd", "Debian package containerd"},
		{"/usr/lib/cni/bridge", "Debian package containernetworking-plugins"},
		{"curl", "Debian package curl"},
		{"etcd", "Debian package etcd-server"},
		{"ip", "Debian package iproute2"},
		{"ipset", "Debian package ipset"},
		{"iptables", "Debian package iptables"},
		{"nsenter", "Debian package util-linux"},
		{"prometheus", "Debian package prometheus"},
		{"runc", "Debian package runc"},
		{inTools("coredns"), "conda-forge package coredns"},
		{inTools("kube-apiserver"), "conda-forge package kubernetes-server"},
		{inTools("kubelet"), "conda-forge package kubernetes-node"},
		{inTools("kubectl"), "conda-forge package kubernetes-client"},
		{inTools("kube-router"), "Go module github.com/cloudnativelabs/kube-router/v2"},
	} {
		if _, err := exec.LookPath(need.program); err != nil {
			missing = append(missing, need.program+" is not installed ("+need.from+")")
		}
	}
	if len(missing) > 0 {
		testneed.Missing(t, strings.Join(missing, "\n")+"\ntest/cluster/install.sh installs them")
	}
	if !testnet.UsersAreDistinct() {
		testneed.Missing(t, "the node needs a range of user ids: run the test as root")
	}
	return tools
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}
