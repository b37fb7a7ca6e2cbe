#!/bin/bash
# fetch.sh FOLDER ARCH SERIES: unpacks a small Debian system into FOLDER/ARCH/root, and makes FOLDER/ARCH/SERIES/{vmlinuz,initrd}
# from Debian's newest kernel of that series. It uses this machine's apt sources, installs nothing, and skips what is there.
set -euo pipefail
here=$(dirname "$(realpath "$0")") arch=$2 series=$3
mkdir -p "$1/$arch/apt/"{lists,archives}/partial
cd "$1/$arch"

packages=(
  base-files bash bind9-dnsutils bubblewrap busybox-static coreutils curl dash diffutils findutils git grep hostname iproute2 kmod
  libc-bin mount netbase nftables nodejs openssh-client openssl procps python3 rsync sed tar tinyproxy-bin util-linux
)
[ "$(cat packages 2>/dev/null)" = "${packages[*]}" ] || rm -rf root unpacking ./*/initrd
[ ! -e "$series/initrd" ] || exit 0

apt=(
  -qq -o APT::Architecture="$arch" -o APT::Architectures="$arch" -o APT::Sandbox::User=root
  -o Dir::State::Lists="$PWD/apt/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$PWD/apt"
)
# unpack DEB FOLDER [PATTERN...]
unpack() { dpkg-deb --fsys-tarfile "$1" | tar -x --keep-directory-symlink -C "$2" --wildcards "${@:3}"; }

apt-get "${apt[@]}" update
if [ ! -d root ]; then
  apt-get "${apt[@]}" install --download-only --no-install-recommends -y "${packages[@]}"
  mkdir -p unpacking/usr/{bin,sbin,lib,lib64}
  ln -sft unpacking usr/{bin,sbin,lib,lib64}
  for package in apt/archives/*.deb; do unpack "$package" unpacking --exclude=./usr/share/{doc,locale,man}; done
  rm apt/archives/*.deb
  mv unpacking root
  echo "${packages[*]}" >packages
fi

kernel=$(apt-cache "${apt[@]}" pkgnames "linux-image-$series." | grep -E "[0-9]-$arch-unsigned$" | sort -V | tail -n 1) ||
  { echo "the apt sources have no Linux $series for $arch; Debian 12's do" >&2; exit 1; }
release=${kernel#linux-image-} release=${release%-unsigned}
apt-get "${apt[@]}" download "$kernel"
unpack "$kernel"_*.deb root './boot/vmlinuz-*' '*/modules.'{builtin,order} \
  '*/kernel/'{arch,crypto,fs,lib,net,drivers/virtio,'drivers/block/virtio_blk*','drivers/net/veth*'}
rm "$kernel"_*.deb
depmod -b root "$release" 2>/dev/null # it names each driver that was left out

rm -rf "$series"
mkdir -p "$series/initramfs/"{modules,dev,root}
mv "root/boot/vmlinuz-$release" "$series/vmlinuz"
cp root/usr/bin/busybox "$here/init" "$series/initramfs"
count=10
for module in $(modprobe -d "$PWD/root" -S "$release" --show-depends -a virtio_pci virtio_blk crc32c_generic ext4 | awk '$1 == "insmod" && !seen[$2]++ { print $2 }'); do
  count=$((count + 1))
  xz -dcf "$module" >"$series/initramfs/modules/$count.ko"
done
(cd "$series/initramfs" && find . | cpio --quiet -o -H newc >../packing)
mv "$series/packing" "$series/initrd"
