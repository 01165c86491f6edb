#!/bin/sh
# Usage: build.sh BUILD VERSION
# Builds the package in a copy of the source, under BUILD, and leaves it in BUILD.
set -eu

build=$1 version=$2
source=$build/deb/depmirror-$version
rm -rf "$build/deb"
mkdir -p "$source"
cp -R Makefile LICENSE README*.md config docs include packaging src packaging/debian "$source/"

libraries=$(scripts/install-packages.sh --list build | tr ' ' '\n' | grep -e '-dev$' | paste -sd ,)
sed -i "s/@LIBRARIES@/$libraries/" "$source/debian/control"

cat >"$source/debian/changelog" <<CHANGELOG
depmirror ($version) unstable; urgency=medium

  * Package version $version. The git history lists the changes.

 -- $(sed -n 's/^Maintainer: //p' packaging/debian/control)  $(git log -1 --format=%cD 2>/dev/null || date -R)
CHANGELOG

cat >"$source/debian/copyright" <<COPYRIGHT
Format: https://www.debian.org/doc/packaging-manuals/copyright-format/1.0/
Upstream-Name: depmirror

Files: *
Copyright: $(sed -n 's/^Copyright (c) //p' LICENSE)
License: Expat
$(sed -n '/^Permission/,$ { s/^$/./; s/^/ /p; }' LICENSE)
COPYRIGHT

# Without the variables of the make that called us.
(cd "$source" && env -u MAKEFLAGS -u MAKELEVEL -u MFLAGS -u BUILD \
    DEB_BUILD_OPTIONS="noautodbgsym ${DEB_BUILD_OPTIONS-}" dpkg-buildpackage --build=binary --no-sign)
mv "$build"/deb/depmirror_*.deb "$build/"
ls "$build/depmirror_${version}"_*.deb
