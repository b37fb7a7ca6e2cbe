#!/bin/sh
# Installs what `make test-cluster` needs: Debian's packages, and the rest into the folder given.
# Run it as root, with micromamba and go on PATH.
set -eu
tools=$(realpath -m "${1:-$(dirname "$0")/../../bin/cluster}")

apt-get install -y --no-install-recommends buildah busybox-static conntrack containerd containernetworking-plugins \
	curl etcd-server iproute2 ipset iptables prometheus runc util-linux
micromamba create -y -p "$tools" --override-channels -c conda-forge \
	kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 coredns
CGO_ENABLED=0 GOBIN="$tools/bin" go install github.com/cloudnativelabs/kube-router/v2/cmd/kube-router@v2.1.0
