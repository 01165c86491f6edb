#!/bin/sh
# The settings for clients that do not read the usual proxy and CA variables.
# shellcheck disable=SC2154 # depmirror_exports calls these, and has set their variables.

# Writes the certificates in $1 as a Java key store, with the password "changeit". keytool cannot
# do that here: Bazel has its own JVM, and a JDK may be installed later.
depmirror_write_key_store() {
    # The JKS header of each certificate is encoded in base64 too, so one decoder does it all.
    awk 'function bytes(value, count) { while (count--) byte[used++] = int(value / 256 ^ count) % 256 }
        function flush(    at, word, shift, text) {
            for (at = 0; at < used; at += 3) {
                word = byte[at] * 65536 + byte[at + 1] * 256 + byte[at + 2]
                for (shift = 3; shift >= 0; shift--)
                    text = text substr(digits, int(word / 64 ^ shift) % 64 + 1, 1)
            }
            used = 0
            print text
        }
        BEGIN { digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"; used = 0 }
        /BEGIN CERT/ { pem = ""; next }
        !/END CERT/ { gsub(/[^A-Za-z0-9+\/=]/, ""); pem = pem $0; next }
        pem ~ /^MI/ && length(pem) % 4 == 0 { certificate[++count] = pem }
        END {
            bytes(4277010157, 4); bytes(2, 4); bytes(count, 4); flush()
            for (i = 1; i <= count; i++) {
                pem = certificate[i]
                bytes(2, 4); bytes(5, 2) # a trusted certificate, and its name of five digits
                for (place = 10000; place >= 1; place /= 10) bytes(48 + int(i / place) % 10, 1)
                bytes(0, 8); bytes(5, 2); bytes(88, 1); bytes(775237689, 4) # no date, and "X.509"
                bytes(length(pem) / 4 * 3 - (pem ~ /=$/) - (pem ~ /==$/), 4)
                flush()
                print pem
            }
        }' "$1" | base64 -d >"$2" &&
        digest=$({ printf '\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite' && cat "$2"; } | sha1sum) || return
    # shellcheck disable=SC2046,SC2059 # twenty numbers, and then their octal escapes
    printf "$(printf '\\%03o' $(printf %.40s "$digest" | sed 's/../0x& /g'))" >>"$2"
}

# Adds the options in $2 to the variable $1, in place of those that we added before.
depmirror_add_options() {
    eval "own=\$$1 before=\$DEPMIRROR_ADDED_$1"
    case $own in *"${before:-/none/}"*) own=${own%%"$before"*}${own#*"$before"} && own=${own% } ;; esac
    test -n "$2$before" || return 0
    if test -n "$own$2"; then put "$1" "$own${own:+${2:+ }}$2"; else drop "$1"; fi
    if test -n "$2"; then put "DEPMIRROR_ADDED_$1" "$2"; else drop "DEPMIRROR_ADDED_$1"; fi
}

# Prints the proxy's address, or with "login" its user and password, as Java properties.
depmirror_java_proxy() {
    address=${proxy##*[/@]} login=${proxy#*://} && login=${login%@*}
    for scheme in http https; do
        case $1 in
        login) printf ' -D%s.proxyUser=%s -D%s.proxyPassword=%s' $scheme "${login%%:*}" $scheme "${login#*:}" ;;
        *) printf ' -D%s.proxyHost=%s -D%s.proxyPort=%s' $scheme "$host" $scheme "${address##*:}" ;;
        esac
    done
}

depmirror_set_java() {
    key_store=${trusted%.pem}.jks
    test -f "$key_store" ||
        { depmirror_write_key_store "$trusted" "$key_store.$$" && mv "$key_store.$$" "$key_store"; } ||
        { rm -f "$key_store.$$" && note "cannot write $key_store, so Java will not trust depmirror"; }
    file=$key_store
    case $file in *[[:space:]\']*) file=\"$file\" ;; esac
    java_trust=" -Djavax.net.ssl.trustStore=$file -Djavax.net.ssl.trustStoreType=JKS"
    java_trust="$java_trust -Djavax.net.ssl.trustStorePassword=changeit"
    test -f "$key_store" || java_trust=
    # Java cannot use TLS towards a proxy. Maven 3.9 and 4 ignore the properties unless told.
    java_proxy='' java_login=''
    case $proxy in http://*)
        java_proxy="$(depmirror_java_proxy address) -Dhttp.nonProxyHosts=localhost|127.*|[::1]|$host"
        java_proxy="$java_proxy -Daether.connector.http.useSystemProperties=true"
        java_proxy="$java_proxy -Daether.transport.apache.useSystemProperties=true"
        ;;
    esac
    # A JVM prints these variables when it starts, so a token goes in a file. That needs Java 9.
    case $proxy in
    http://*:x@*) java_proxy=$java_proxy$(depmirror_java_proxy login) ;;
    http://*@*) file=$(umask 077 && keep java-login "$(depmirror_java_proxy login)") && java_login=" \"@$file\"" ;;
    esac
    added=$java_proxy$java_trust
    depmirror_add_options JAVA_TOOL_OPTIONS "${added# }"

    # Each of these beats JAVA_TOOL_OPTIONS.
    for name in JDK_JAVA_OPTIONS _JAVA_OPTIONS JAVA_OPTS MAVEN_OPTS GRADLE_OPTS; do
        added='' && eval "theirs=\$$name"
        case $theirs in *.proxyHost=* | *.nonProxyHosts=*)
            added="$(depmirror_java_proxy address) -Dhttp.nonProxyHosts=localhost"
            ;;
        esac
        case $theirs in *.trustStore*) added=$added$java_trust ;; esac
        test -z "$added" || note "overrode the proxy or trust store in $name"
        test $name != JDK_JAVA_OPTIONS || added=$added$java_login
        # A daemon would keep the address of a proxy that ends with the run.
        test $name != GRADLE_OPTS || added=$added${scratch:+ -Dorg.gradle.daemon=false}
        depmirror_add_options $name "${added# }"
    done
}

# Bazel hides the variables from its JVM, and so takes the trust store only as a startup option.
depmirror_bazel_wrapper() {
    # New options restart Bazel's server. An old one would reuse its downloads without a trace.
    cat <<WRAPPER
case \$1 in --version | --print_env) exec $1 "\$@" ;; esac
case \$1 in --strict | --migrate | --bisect=*) first=\$1 && shift ;; *) first= ;; esac
exec $1 \$first --host_jvm_args=-Djavax.net.ssl.trustStore=$(quote "$key_store") \\
    --host_jvm_args=-Djavax.net.ssl.trustStorePassword=changeit \\
    --host_jvm_args=-Djdk.http.auth.tunneling.disabledSchemes= \\
    ${recording:+--host_jvm_args=-Ddepmirror.run=$(printf %s "$scratch" | cksum | tr ' ' -)} "\$@"
WRAPPER
}

# dnf and yum read no CA variable, and a proxy in their config beats the environment.
depmirror_dnf_wrapper() {
    printf 'exec %s' "$1"
    set -- "sslcacert=$trusted" "*.sslcacert=$trusted"
    case $proxy in *@*) ;; *) set -- "$@" "proxy=$proxy" "*.proxy=$proxy" ;; esac
    # A replay must make the same requests: no mirror chosen by speed, and no weekly counter.
    test -z "$scratch" || set -- "$@" "cachedir=$scratch/dnf" fastestmirror=0 '*.countme=0'
    for option; do printf ' ' && quote "--setopt=$option"; done
    printf ' "$@"\n'
}

# CMake before 3.25 reads no CA variable, but takes the CA as a definition.
depmirror_cmake_wrapper() {
    test -n "$scratch" && eval "$1 --version" | grep -Eq 'version (2\.|3\.(1?[0-9]|2[0-4])\.)' || return
    cat <<WRAPPER
case \$1 in -E | --build | --install | --open | --find-package | --version | --help* | '') ;;
*) set -- -DCMAKE_TLS_CAINFO:FILEPATH=$(quote "$trusted") --no-warn-unused-cli "\$@" ;;
esac
exec $1 "\$@"
WRAPPER
}

# Writes the script $2, which runs the program $1 with our options. Fails if it needs none.
depmirror_wrap() {
    command -v "$1" >/dev/null && real=$(command -v "$1") || return
    case $real in /*) ;; */*) real=$PWD/$real ;; *) return 1 ;; esac
    case ${1##*/} in
    bazel | bazelisk | bazel-[0-9]* | bazelisk-*) test -f "$key_store" && kind=bazel ;;
    dnf | dnf-3 | dnf[45] | yum | yumdownloader) kind=dnf ;;
    cmake) kind=cmake ;;
    *) false ;;
    esac && script=$("depmirror_${kind}_wrapper" "$(quote "$real")") &&
        { test -d "${2%/*}" || mkdir -p "${2%/*}"; } &&
        printf '#!/bin/sh\n%s\n' "$script" >"$2.$$" && chmod +x "$2.$$" && mv "$2.$$" "$2"
}

# Puts wrappers first in PATH, for the programs that take our settings only as options.
depmirror_set_path() {
    old_path=$PATH wrapped=''
    case :$PATH: in *:"${DEPMIRROR_WRAPPERS:-/none/}":*)
        PATH=${PATH%%"$DEPMIRROR_WRAPPERS":*}${PATH#*"$DEPMIRROR_WRAPPERS":}
        ;;
    esac
    wrappers=${scratch:-$directory}/bin-$(printf %s "$PATH $proxy $trusted" | cksum | tr ' ' -)
    for name in bazel bazelisk cmake dnf dnf-3 dnf4 dnf5 yum yumdownloader; do
        depmirror_wrap $name "$wrappers/$name" && wrapped=$wrappers:
    done
    case $program in */*)
        depmirror_wrap "$program" "$scratch/program" && put DEPMIRROR_PROGRAM "$scratch/program"
        ;;
    esac
    test -z "$wrapped" || put DEPMIRROR_WRAPPERS "$wrappers"
    test "$wrapped$PATH$path_suffix" = "$old_path" || put PATH "$wrapped$PATH$path_suffix"
}

# No variable beats a proxy in these files.
depmirror_warn_of_own_proxies() {
    while read -r file pattern; do
        case $file in
        .gradle/*) file=${GRADLE_USER_HOME:-$HOME/.gradle}/${file#*/} ;;
        .conan2/*) file=${CONAN_HOME:-$HOME/.conan2}/${file#*/} ;;
        ./*) ;;
        *) file=$HOME/$file ;;
        esac
        test -r "$file" && awk '{ text = text $0 "\n" } END {
            while ((from = index(text, "<!--")) && (size = index(substr(text, from), "-->")))
                text = substr(text, 1, from - 1) substr(text, from + size + 2)
            printf "%s", text }' "$file" | grep -Eq "$pattern" &&
            note "warning: $file names a proxy, so that client bypasses depmirror; remove it there"
    done <<'FILES'
.m2/settings.xml <proxy>
.gradle/gradle.properties ^ *systemProp\.https?\.proxyHost *[=:] *[^[:space:]]
./gradle.properties ^ *systemProp\.https?\.proxyHost *[=:] *[^[:space:]]
.condarc ^proxy_servers: *([^{ ]|\{ *[^} ]|$)
.mambarc ^proxy_servers: *([^{ ]|\{ *[^} ]|$)
.conan2/global.conf ^ *core\.net\.http:proxies
FILES
    return 0
}
