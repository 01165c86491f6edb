#!/bin/sh
# Usage: in-chroot.sh DIRECTORY COMMAND...
# Runs a command as root, with DIRECTORY as its root and a clean environment.
# Its mounts and processes are in their own namespaces. They end with the command, even if it is
# killed, and they are never visible from outside. So DIRECTORY is always safe to delete.
set -eu

if test "${1-}" != --unshared; then
    test $# -ge 2 || { echo "usage: $0 DIRECTORY COMMAND..." >&2 && exit 2; }
    exec unshare --mount --propagation private --pid --fork --kill-child "$0" --unshared "$@"
fi
root=$(realpath -e "$2")
shift 2
test "$root" != / || { echo "error: DIRECTORY must not be /" >&2 && exit 2; }

mount --bind "$root" "$root"
cd "$root"
mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
mount -t tmpfs -o mode=755 tmpfs dev
mkdir dev/pts dev/shm dev/.old-root
chmod 1777 dev/shm
for device in null zero full random urandom tty; do
    touch dev/$device
    mount --bind /dev/$device dev/$device
done
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr

# After a plain chroot, Linux refuses user namespaces, which `run --isolate` needs.
pivot_root . dev/.old-root
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
umount --lazy /dev/.old-root

# This shell stays process 1, so that it reaps orphaned processes.
env -i PATH="$PATH" HOME=/root LANG=C.UTF-8 ${http_proxy:+"http_proxy=$http_proxy"} "$@"
