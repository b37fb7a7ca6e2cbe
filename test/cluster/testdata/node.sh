# Process 1 of the node, in namespaces of its own. $1 is the folder that the test shares with it.
set -eu
mount -t proc proc /proc

# A sysfs of its own shows the node's interfaces. The kubelet wants to read the cgroup trees.
mount --rbind /sys/fs/cgroup "$1/cgroup"
mount -t sysfs -o ro sysfs /sys
mount --rbind "$1/cgroup" /sys/fs/cgroup

# The shared folder lies in /run, and /etc is root's outside.
mount -t tmpfs -o mode=755 tmpfs /tmp
mkdir -p "/tmp$1" /tmp/etc
mount --rbind "$1" "/tmp$1"
cp -a /etc/alternatives /etc/hosts /etc/passwd /etc/group /etc/protocols /etc/resolv.conf /etc/ld.so.cache /tmp/etc 2>/dev/null || test -f /tmp/etc/hosts
mount --bind /tmp/etc /etc
mount --rbind /tmp/run /run
for folder in /tmp /var/lib /var/log /usr/libexec /opt; do
	mount -t tmpfs -o mode=755 tmpfs "$folder"
done
mount --make-rshared /

hostname node
ip link set lo up
echo 1 >/proc/sys/net/ipv4/ip_forward
echo ready

# The shell reaps orphans while it waits.
sleep infinity &
wait
