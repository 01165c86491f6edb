#!/bin/sh
# Usage: build.sh INSTALLED LAUNCHER ARCHIVE.tar.gz
# Makes the portable archive of INSTALLED, a prefix that `make install` has filled, and of this
# Debian or Ubuntu system's git, tools and libraries.
set -eu
export LC_ALL=C PATH=/usr/bin:/bin

installed=$1 launcher=$2 archive=$3
name=$(basename "$archive" .tar.gz)
kit=$(dirname "$archive")/$name
git_core=$(env -u GIT_EXEC_PATH git --exec-path)
taken=$kit/taken # the system's files that are in the archive

# What the client set-up script and git's own scripts run.
tools='basename cat chmod cksum dirname env fold grep mkdir mktemp mv printenv rm sed tr uname wc'

take() {
    cp -RL "$1" "$2"
    realpath "$1" >>"$taken"
}

add_program() {
    take "$1" "$kit/libexec/$2"
    ln "$kit/bin/depmirror" "$kit/tools/$2"
}

add_git() {
    for program in git git-remote-http git-http-fetch git-sh-i18n--envsubst; do
        add_program "$git_core/$program" "$program"
    done
    ln -s git-remote-http "$kit/tools/git-remote-https"
    for alias in git-upload-pack git-receive-pack git-upload-archive; do
        ln -s git "$kit/tools/$alias"
    done
    for script in git-submodule git-sh-setup git-sh-i18n; do
        take "$git_core/$script" "$kit/tools/"
    done
    # Without the sample hooks, which would want Perl.
    mkdir -p "$kit/share/git-templates/hooks"
    take /usr/share/git-core/templates/info "$kit/share/git-templates/"
}

add_libraries() {
    ldd "$kit"/libexec/* >"$kit/needed"
    if grep 'not found' "$kit/needed" >&2; then exit 1; fi
    awk '$2 == "=>" { print $3 }' "$kit/needed" | sort -u | while read -r library; do
        take "$library" "$kit/lib/"
    done
    take "$(awk '/^\t\// { print $1; exit }' "$kit/needed")" "$kit/lib/ld.so"
    rm "$kit/needed"
}

# Mozilla's alone: the system's bundle may hold private CAs of whoever builds this.
add_trust() {
    for certificate in /usr/share/ca-certificates/mozilla/*.crt; do
        cat "$certificate" && echo
    done >"$kit/share/ca-certificates.crt"
    echo "$certificate" >>"$taken"
}

# dpkg may know a file by its path from before /bin and /lib became links into /usr.
owner_of() {
    { dpkg-query --search "$1" 2>/dev/null || dpkg-query --search "${1#/usr}"; } |
        sed -n '/^diversion/d; s/[:,] .*//p' | head -n 1 | grep .
}

add_licences() {
    mkdir "$kit/licences"
    cp -RL /usr/share/common-licenses "$kit/licences/"
    while read -r file; do owner_of "$file"; done <"$taken" >"$kit/packages"
    sort -u "$kit/packages" | while read -r package; do
        cp "/usr/share/doc/${package%:*}/copyright" "$kit/licences/${package%:*}"
        dpkg-query --show --showformat='${source:Package}=${source:Version}\n' "$package"
    done >"$kit/sources"
    {
        echo "# What is not depmirror's own comes unchanged from these source packages of"
        echo "# $(sed -n 's/^PRETTY_NAME="\(.*\)"/\1/p' /etc/os-release); \`apt-get source\` takes each line."
        sort -u "$kit/sources"
    } >"$kit/licences/SOURCES"
    rm "$taken" "$kit/packages" "$kit/sources"
}

rm -rf "$kit"
mkdir -p "$kit/bin" "$kit/lib" "$kit/libexec" "$kit/tools"
cp -R "$installed/share" "$kit/"
install -s "$installed/bin/depmirror" "$kit/libexec/depmirror"
install -s "$launcher" "$kit/bin/depmirror"
for tool in $tools; do add_program "/usr/bin/$tool" "$tool"; done
add_program /usr/bin/dash sh
add_program /usr/bin/mawk awk
add_git
add_libraries
add_trust
add_licences
tar --create --gzip --file "$archive" --directory "$(dirname "$kit")" \
    --sort=name --owner=0 --group=0 --numeric-owner --mode=u+w,go=u-w "$name"
rm -rf "$kit"
echo "$archive"
