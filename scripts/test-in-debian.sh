#!/bin/sh
# Usage: test-in-debian.sh SUITE DIRECTORY readme|arm64
# Installs a minimal Debian in DIRECTORY, unless it is there. Then makes a clean clone of HEAD in
# it, and runs scripts/in-debian/readme.sh or arm64.sh. Needs root.
# Packages come from DEBIAN_MIRROR, or else from the Debian mirror in this machine's apt settings.
set -eu

suite=$1 root=$(realpath -m "$2") job=$3
cd "$(dirname "$0")/.."

fail() {
    echo "error: $*" >&2
    exit 1
}

bootstrap() {
    # shellcheck disable=SC2016 # apt expands this
    mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)}
    test -n "$mirror" ||
        fail "apt knows no Debian mirror; run apt-get update, or set DEBIAN_MIRROR to its URL"
    test -e "$root/$started" || test -z "$(ls -A "$root" 2>/dev/null)" ||
        fail "$root is not empty, and is not a chroot of this script; name another directory"
    rm -rf --one-file-system "$root"
    mkdir -p "$root"
    touch "$root/$started"
    echo "Installing Debian $suite in $root"
    eval "$(apt-config shell apt_proxy Acquire::http::Proxy)"
    # In a mount namespace, so that an interruption leaves nothing mounted.
    http_proxy=${apt_proxy:-${http_proxy-}} unshare --mount --pid --fork --kill-child \
        debootstrap --variant=minbase --include=make,git,ca-certificates "$suite" "$root" "$mirror" \
        >"$root.log" 2>&1 || fail "debootstrap failed: $(tail -n 3 "$root.log")"
    # Packages must start no services in there.
    printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
    chmod +x "$root/usr/sbin/policy-rc.d"
    touch "$root/$finished"
}

test "$(id -u)" = 0 || fail "a chroot needs root; run this with sudo"
started=.depmirror-chroot finished=.depmirror-chroot-ready
test -e "$root/$finished" || bootstrap

# apt in the chroot reaches the mirror in the way that this machine's apt does.
cp --remove-destination /etc/hosts /etc/resolv.conf "$root/etc/"
(umask 077 && apt-config dump | sed -En '/^Acquire::(https?::Proxy|Check-Valid-Until|Check-Date)/p' \
    >"$root/etc/apt/apt.conf.d/90from-host")

rm -rf --one-file-system "$root/root/depmirror"
git bundle create --quiet "$root/root/depmirror.bundle" HEAD
# shellcheck disable=SC2016 # the inner shell expands this
scripts/in-chroot.sh "$root" env PYTEST_ARGS="${PYTEST_ARGS-}" sh -ec '
    cd /root
    git -c advice.detachedHead=false -c init.defaultBranch=main clone --quiet depmirror.bundle depmirror
    cd depmirror
    exec "scripts/in-debian/$0.sh"' "$job"
echo "$suite: passed"
