#!/bin/sh
# Packs the binaries that `make dist` has built: a tarball for each platform, and a .deb for Linux.
set -eu
version=$1
shift

# Debian's versions start with a digit, and ~ sorts a pre-release, or a commit without a tag, before the release.
case $version in
v[0-9]*) PACKAGE_VERSION=$(echo "${version#v}" | sed -E 's/^([0-9.]+)-(alpha|beta|rc)/\1~\2/' | tr - +) ;;
*) PACKAGE_VERSION=0~$(echo "$version" | tr - +) ;;
esac
export PACKAGE_VERSION

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
for platform; do
  os=${platform%/*} ARCH=${platform#*/}
  name=egressbox_${version}_${os}_$ARCH
  binary=$(echo "bin/$platform"/egressbox*)
  mkdir "$work/$name"
  cp -R "$binary" README.md docs packaging "$work/$name"
  tar -C "$work" -czf "$DIST/$name.tar.gz" "$name"
  if [ "$os" = linux ]; then
    STAGE=$work/stage-$ARCH
    export ARCH STAGE
    $MAKE -s install-files BINARY="$binary" DESTDIR="$STAGE" PREFIX=/usr
    $NFPM package --config packaging/deb/nfpm.yaml --packager deb --target "$DIST/"
  fi
done
