#!/bin/sh
# Fails if a public package of any release in testdata/releases.txt has changed incompatibly, or is gone.
# `make apidiff` supplies GO, APIDIFF and CROSS_FLAGS, and the platforms as arguments.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' INT TERM

releases=$(grep '^[^#]' testdata/releases.txt)
for release in $releases; do
  if ! git cat-file -e "$release^{commit}"; then
    echo "apidiff: this checkout lacks the released commit $release; get the history with 'git fetch --unshallow'" >&2
    exit 1
  fi
  mkdir "$work/$release"
  git archive -o "$work/source.tar" "$release"
  tar -xf "$work/source.tar" -C "$work/$release"
done

export CGO_ENABLED=0
flags="$($GO env GOFLAGS) -trimpath -buildvcs=false"
host=$($GO env GOHOSTOS)/$($GO env GOHOSTARCH)
GOFLAGS=$flags GOBIN=$work $GO install "$APIDIFF"

status=0
for platform; do
  export GOOS="${platform%/*}" GOARCH="${platform#*/}" GOFLAGS="$flags"
  [ "$platform" = "$host" ] || GOFLAGS="$flags '$CROSS_FLAGS'"
  for release in $releases; do
    echo "compare the API on $platform with $release"
    $GO -C "$work/$release" list -f '{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}' ./... >"$work/packages"
    public=$(grep -Ev '/(internal|test)(/|$)' "$work/packages")
    for package in $public; do
      (cd "$work/$release" && "$work/apidiff" -w "$work/api" "$package")
      # apidiff exits 0 whatever it finds.
      changes=$("$work/apidiff" -incompatible "$work/api" "$package") || changes="- the package is gone, or does not build"
      if [ -n "$changes" ]; then
        printf '%s is incompatible on %s:\n%s\n' "$package" "$platform" "$changes" >&2
        status=1
      fi
    done
  done
done
exit $status
