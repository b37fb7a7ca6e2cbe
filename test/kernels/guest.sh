#!/bin/bash
# Runs in the machine. The kernel's command line sets $skip.
export PATH=/usr/bin:/usr/sbin HOME=/root CI=true EGRESSBOX_TEST_BINARY=/checks/egressbox
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t cgroup2 cgroup /sys/fs/cgroup
mkdir /dev/pts /dev/shm
mount -t devpts -o ptmxmode=666 pts /dev/pts
ln -s /proc/self/fd /dev/fd
ln -s fd/1 /dev/stdout
echo "Linux $(uname -rm), $(bwrap --version)"

verdict=passed
for package in $(cut -d' ' -f1 "/checks/cases" | uniq); do
  names=$(sed -n "s|^$package ||p" "/checks/cases")
  cd "/checks/$package" && ./test -test.v -test.parallel 1 -test.run "^(${names//$'\n'/|})\$" -test.skip "$skip" 2>&1 </dev/null |
    grep --line-buffered -v '^=== ' | tee /tmp/output
  # A test that was renamed, or that skips, must not pass for one that ran.
  for name in $names; do
    grep -q "^--- PASS: $name " /tmp/output || { verdict=failed; echo "did not pass: $package $name"; }
  done
done
echo "the cases $verdict, in $SECONDS s"
busybox poweroff -f
