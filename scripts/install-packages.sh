#!/bin/sh
# Usage: install-packages.sh [--list] GROUP...
# Installs the missing packages of each group, as named below, with apt-get, dnf or yum;
# or only names them all.
set -eu

# The Makefile uses llhttp from this version on, and otherwise http-parser.
LLHTTP=9.1.3

has() { command -v "$1" >/dev/null; }

manager=
for each in yum dnf apt-get; do ! has $each || manager=$each; done

debian_parser() {
    version=$(LC_ALL=C apt-cache policy libllhttp-dev 2>/dev/null | sed -n 's/^ *Candidate: \([0-9]\)/\1/p')
    if test -n "$version" && dpkg --compare-versions "$version" ge "$LLHTTP~"; then
        echo libllhttp-dev
    else
        echo libhttp-parser-dev
    fi
}

# Asking the repositories is slow, so a library that is installed is kept.
rpm_parser() {
    if pkg-config --exists "libllhttp >= $LLHTTP" 2>/dev/null; then
        echo llhttp-devel
    elif ! rpm --quiet -q http-parser-devel &&
        $manager -q provides "pkgconfig(libllhttp) >= $LLHTTP" 2>/dev/null </dev/null | grep -q llhttp-devel; then
        echo llhttp-devel
    else
        echo http-parser-devel
    fi
}

debian_packages() {
    case $1 in
    build) echo gcc make libc6-dev pkg-config git ca-certificates curl libevent-dev \
        libcurl4-openssl-dev libgit2-dev libssl-dev "$(debian_parser)" libjansson-dev zlib1g-dev \
        libarchive-dev libsqlite3-dev ;;
    test) echo python3 python3-pytest python3-pytest-xdist python3-pip cmake wget openssl \
        iproute2 libcmocka-dev ;;
    clients) echo chromium prometheus gpg gpg-agent gpgv docker-registry skopeo git-lfs haproxy \
        tmux ;;
    managers) echo default-jdk-headless maven dnf rpm createrepo-c ;;
    fleet) echo haproxy ;;
    distros) echo debootstrap debian-archive-keyring git mount util-linux ;;
    lint) echo clang-format clang-tidy shellcheck flake8 mypy ;;
    deb) echo debhelper build-essential ;;
    portable) echo dash mawk binutils ;;
    packages) echo lintian man-db zsh bash-completion systemd ;;
    fuzz) echo clang libclang-rt-dev ;;
    bench) echo nginx-light fcgiwrap squid-openssl wrk haproxy ;;
    *) echo "error: there is no package group '$1'" >&2 && exit 2 ;;
    esac
}

rpm_packages() {
    case $1 in
    build) echo gcc make glibc-devel pkgconfig findutils gawk git ca-certificates curl \
        libevent-devel libcurl-devel libgit2-devel openssl-devel "$(rpm_parser)" jansson-devel \
        zlib-devel libarchive-devel sqlite-devel ;;
    test) echo python3 python3-pytest python3-pytest-xdist python3-pip cmake wget openssl \
        iproute libcmocka-devel ;;
    fleet) echo haproxy ;;
    *)
        likes=$(debian_packages "$1") || exit
        echo "See that you have the likes of these Debian packages: $likes" >&2
        ;;
    esac
}

packages_of() {
    for group; do
        case $manager in
        dnf | yum) rpm_packages "$group" ;;
        *) debian_packages "$group" ;;
        esac
    done
}

is_installed() {
    case $manager in
    apt-get) dpkg-query -W -f '${Status}\n' "$1" 2>/dev/null | grep -q 'ok installed' ;;
    *) rpm --quiet -q --whatprovides "$1" ;; # curl, for one, may come from curl-minimal
    esac
}

find_missing() {
    wanted=$(packages_of "$@") || exit
    missing=
    for package in $wanted; do is_installed "$package" || missing="$missing $package"; done
}

if test "${1-}" = --list; then
    shift
    packages_of "$@"
    exit
fi

if test -z "$manager"; then
    wanted=$(packages_of "$@")
    echo "There is no apt-get, dnf or yum here. See that you have the likes of: $wanted" >&2
    exit 0
fi

find_missing "$@"
test -n "$missing" || exit 0

as_root=
if test "$(id -u)" != 0; then
    has sudo ||
        { echo "error: that takes root; as root, run: $manager install$missing" >&2 && exit 1; }
    as_root=sudo
fi

if test $manager != apt-get; then
    echo "Installing with $manager:$missing"
    # shellcheck disable=SC2086 # a list of words
    if $as_root $manager install -y -q $missing; then
        find_missing "$@" # yum succeeds although it does not know some of the names
    fi
    test -n "$missing" || exit 0
    echo "error: $manager could not install all of:$missing" >&2
    echo "  hint: on RHEL and its rebuilds, first enable EPEL, and CRB or PowerTools" >&2
    exit 1
fi

$as_root apt-get update -qq || echo "warning: apt-get update failed; using the old lists" >&2
find_missing "$@" # The new lists may offer llhttp.
echo "Installing with apt-get:$missing"

# Debian starts a server when it installs one, and at every boot. We start our own.
services=
for service in nginx fcgiwrap squid prometheus docker-registry haproxy; do
    case $missing in
    *" $service"*) test -e "/etc/init.d/$service" || services="$services $service" ;;
    esac
done

# shellcheck disable=SC2086 # a list of words
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing

for service in $services; do
    echo "Turning off the $service service that came with its package"
    if test -d /run/systemd/system; then
        test "$service" != fcgiwrap || $as_root systemctl disable --quiet --now fcgiwrap.socket
        $as_root systemctl disable --quiet --now "$service"
    else
        $as_root invoke-rc.d "$service" stop && $as_root update-rc.d "$service" disable
    fi || echo "warning: $service may still be running" >&2
done
