#!/bin/sh
# Usage: test-old-host.sh NAME DIRECTORY
# Builds depmirror in DIRECTORY with the versions of libcurl and OpenSSL that a distribution has,
# and tests it with that distribution's version of git on the mirror's host. They come from
# conda-forge, so they lack the distribution's patches. Clients keep this machine's git.
# PYTEST_ARGS replaces the default choice of tests.
set -eu

case $1 in
ubuntu-22.04) git=2.34 libcurl=7.81 openssl=3 ;;
ubuntu-20.04) git=2.25 libcurl=7.68 openssl=1.1.1 ;;
kylin-10) git=2.27 libcurl=7.71 openssl=1.1.1 ;;
uos-20) git=2.20 libcurl=7.64 openssl=1.1.1 ;;
*) echo "error: there is no old host '$1'; see $0" >&2 && exit 2 ;;
esac
directory=$(realpath -m "$2")
prefix=$directory/libraries

scripts/install-from-conda.sh "$prefix" curl-config "libcurl=$libcurl" "openssl=$openssl"
scripts/install-from-conda.sh "$directory/git" git "git=$git"
mkdir -p "$directory/path"
ln -sf "$directory/git/bin/git" "$directory/path/"

make -s -j"$(nproc)" BUILD="$directory" CPPFLAGS="-isystem $prefix/include" \
    LDFLAGS="-L$prefix/lib -Wl,-rpath,$prefix/lib" "$directory/depmirror"

export DEPMIRROR_BIN="$directory/depmirror" DEPMIRROR_HOST_PATH="$directory/path"
tests='tests/git tests/upstream tests/cluster/test_bucket.py tests/cli/test_doctor.py'
eval "exec \"${PYTHON:-/usr/bin/python3}\" -m pytest -n $(($(nproc) + 1)) ${PYTEST_ARGS:-$tests}"
