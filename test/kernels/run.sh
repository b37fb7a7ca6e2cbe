#!/bin/bash
# run.sh FOLDER MACHINE...: runs end-to-end tests on Debian's own kernels, under emulation, in machines with no network device.
# A machine is ARCH/SERIES. FOLDER keeps the downloads, and each machine's log.
set -euo pipefail
export PATH=$PATH:/usr/sbin CGO_ENABLED=0
folder=$(realpath -m "$1")
shift
cd "$(dirname "$0")/../.."
[ "$(id -u)" = 0 ] || { echo "run this as root, who must own the machines' files" >&2; exit 1; }
for need in qemu-system-x86_64:qemu-system-x86 qemu-system-aarch64:qemu-system-arm depmod:kmod cpio:cpio mke2fs:e2fsprogs xz:xz-utils; do
  command -v "${need%:*}" >/dev/null || { echo "${need%:*} is not installed (Debian package ${need#*:})" >&2; exit 1; }
done

# The tests of the promises about the network, processes and files, and a few more.
full_cases() {
  grep -o 'Test[A-Z][A-Za-z0-9]*' test/kernels/promises.txt | sed 's/.*/func &(/' |
    grep -Fof - {sandbox,test/{network,attach,process,workspace,sandboxes,review}}/*_test.go | sed -E 's|/[^/]*:func (.*)\(| \1|'
  cat test/kernels/more.txt
}
short_cases() { cat test/kernels/short.txt; }

for machine; do
  arch=${machine%/*} series=${machine#*/}
  test/kernels/fetch.sh "$folder" "$arch" "$series"
  case $arch in
  amd64) cases=full emulator=(qemu-system-x86_64 -cpu Nehalem) console=ttyS0 ;;
  arm64) cases=short emulator=(qemu-system-aarch64 -machine virt -cpu cortex-a72) console=ttyAMA0 ;;
  esac
  # Between them, the two series try both users on both back ends.
  case $series in
  6.1) skip='./bwrap/root|./builtin/ordinary' ;;
  *) skip='./bwrap/ordinary|./builtin/root' ;;
  esac

  checks=$folder/$arch/root/checks
  rm -rf "$checks"
  install -D -t "$checks" test/kernels/guest.sh
  "${cases}_cases" | grep -v '^#' | sort -u >"$checks/cases"
  GOARCH=$arch "${GO:-go}" build -trimpath -o "$checks/egressbox" ./cmd/egressbox
  for package in $(cut -d' ' -f1 "$checks/cases" | uniq); do
    GOARCH=$arch "${GO:-go}" test -c -trimpath -vet=off -o "$checks/$package/test" "./$package"
    [ ! -d "$package/testdata" ] || cp -R "$package/testdata" "$checks/$package"
  done
  disk=$folder/$machine/disk
  rm -f "$disk"
  mke2fs -q -t ext4 -d "$folder/$arch/root" "$disk" 3G >/dev/null

  while [ "$(jobs -pr | wc -l)" -ge "$(nproc)" ]; do wait -n || true; done
  timeout --foreground 45m "${emulator[@]}" -accel tcg -smp 1 -m 2G -nodefaults -nic none -display none -serial stdio -no-reboot \
    -kernel "$folder/$machine/vmlinuz" -initrd "$folder/$machine/initrd" -drive "file=$disk,format=raw,if=virtio,cache=unsafe" \
    -append "console=$console quiet panic=-1 mitigations=off skip=$skip" </dev/null |
    tee "$folder/$machine/log" | sed -u "s|^|$machine: |" &
done
wait

failed=()
for machine; do
  rm "$folder/$machine/disk"
  grep -q '^the cases passed' "$folder/$machine/log" || failed+=("$machine")
done
[ ${#failed[@]} = 0 ] || { echo "failed on ${failed[*]}" >&2; exit 1; }
