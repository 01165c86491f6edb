#!/bin/sh
# Cross-compiles for arm64 with warnings as errors, in a chroot of test-in-debian.sh. Then runs the
# unit tests and the fuzz seeds under QEMU.
set -eu

dpkg --add-architecture arm64
apt-get update -qq
libraries=$(scripts/install-packages.sh --list build test | tr ' ' '\n' | sed -n 's/-dev$/&:arm64/p')
# shellcheck disable=SC2086 # a list of words
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    gcc-aarch64-linux-gnu pkg-config qemu-user $libraries >/dev/null

export PKG_CONFIG_LIBDIR=/usr/lib/aarch64-linux-gnu/pkgconfig:/usr/share/pkgconfig
make -s -j"$(nproc)" CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar CPPFLAGS=-Werror \
    build/depmirror test-programs

qemu-aarch64 build/depmirror --version
for program in build/tests/unit/*_test; do qemu-aarch64 "$program" >/dev/null; done
for seeds in tests/fuzz/seeds/*; do qemu-aarch64 "build/tests/fuzz/replay-${seeds##*/}" "$seeds"; done
