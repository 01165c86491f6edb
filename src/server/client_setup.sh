#!/bin/sh
# Points git, curl, wget, CMake, Java and package managers in this shell at depmirror, with TLS
# verification on:
#
#     eval "$(curl -fsS --noproxy '*' http://HOST:PORT/-/setup.sh)"
#
# As root it also adds depmirror's CA to the system's, unless DEPMIRROR_SYSTEM_CA=off.

# Takes the proxy's URL, its CA and the gateway's URL, and prints `export` and `unset` lines.
# `depmirror run` adds a lasting and a scratch directory, its command's program, and a word if it
# records. It gets a list with NULs between.
# shellcheck disable=SC2034 # client_setup_tools.sh uses some of the variables
depmirror_exports() (
    set +eu
    set -f
    proxy=$1 ca=$2 gateway=$3 lasting=$4 scratch=$5 program=$6 recording=$7
    ca_variables='SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO REQUESTS_CA_BUNDLE PIP_CERT
        NODE_EXTRA_CA_CERTS'

    note() { printf 'depmirror: %s\n' "$*" >&2; }
    quote() {
        case $1 in *\'*) set -- "$(printf %s "$1" | sed "s/'/'\\\\''/g")" ;; esac
        printf "'%s'" "$1"
    }
    put() { printf 'export %s=%s\n' "$1" "$(quote "$2")"; }
    drop() { printf 'unset %s\n' "$1"; }
    if test -n "$scratch"; then
        put() { printf '%s=%s\0' "$1" "$2"; }
        drop() { printf '%s\0' "$1"; }
    fi
    upper() { printf %s "$1" | tr '[:lower:]' '[:upper:]'; }
    value_of() { printenv "$1" | grep . || printenv "$(upper "$1")"; }
    each() { printf %s "$1" | tr -s '[:space:]' '\n' | grep .; }

    # What the user trusts already stays trusted, since tunnelled hosts show their own certificates.
    bundle() {
        {
            printf '%s\n' "$ca"
            for name in $(each "$ca_variables"); do
                cat "$(printenv "$name")" 2>/dev/null
                echo
            done
            cat /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt 2>/dev/null
        } | awk '/BEGIN CERT/ { pem = "" } { pem = pem $0 "\n" }
                 /END CERT/ && !seen[pem]++ { printf "%s", pem }'
    }

    # Prints the path of a file with that content, which it makes unless it is there.
    keep() {
        file=$directory/$(printf %s "$2" | cksum | tr ' ' -)-$1
        { test -f "$file" || { printf '%s\n' "$2" >"$file.$$" && mv "$file.$$" "$file"; }; } &&
            printf %s "$file"
    }

    # depmirror trusts the user's own files upstream, and knows its bundle by the name.
    save_trust() {
        for name in SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO; do
            old=$(printenv $name)
            case ${old##*/} in [0-9]*-[0-9]*-ca.pem) continue ;; esac
            case $old in
            '') test -z "$(printenv DEPMIRROR_PARENT_$name)" || drop DEPMIRROR_PARENT_$name ;;
            /*) put DEPMIRROR_PARENT_$name "$old" ;;
            *) put DEPMIRROR_PARENT_$name "$PWD/$old" ;;
            esac
        done
    }

    set_trust() {
        directory=${lasting:-${XDG_CACHE_HOME:-$HOME/.cache}/depmirror}
        { mkdir -p "$directory" 2>/dev/null && test -w "$directory"; } || directory=$(mktemp -d)
        trusted=$(keep ca.pem "$(bundle)") || return
        # wget, when built with GnuTLS, reads no CA variable.
        settings=$(grep -Eiv '^ *((https?|no|use)[-_]?proxy|ca[-_]?certificate) *=' \
            "${WGETRC:-$HOME/.wgetrc}" 2>/dev/null; printf 'ca_certificate = %s' "$trusted")
        wgetrc=$(umask 077 && keep wgetrc "$settings") || return
        save_trust
        for name in $(each "$ca_variables"); do put "$name" "$trusted"; done
        put WGETRC "$wgetrc"
        put npm_config_cafile "$trusted" # a cafile in an npmrc would beat NODE_EXTRA_CA_CERTS
        for name in CONDA_SSL_VERIFY MAMBA_SSL_VERIFY CONAN_CACERT_PATH; do put $name "$trusted"; done
        put HF_HUB_DISABLE_XET 1 # its chunks come with tokens that expire, so they cannot be stored
    }

    is_open_to_all() {
        test -n "$(find -H "$1" -prune -perm -o+x 2>/dev/null)" &&
            { test "$1" = "$(dirname "$1")" || is_open_to_all "$(dirname "$1")"; }
    }

    # apt fetches as the user _apt, who cannot enter a home directory.
    bundle_for_apt() {
        ! is_open_to_all "$directory" && is_open_to_all "${TMPDIR:-/tmp}" || return
        directory=${TMPDIR:-/tmp}/depmirror-apt-$(id -u)
        umask 022
        mkdir "$directory" 2>/dev/null
        test -n "$(find "$directory" -prune -type d -user "$(id -u)" -perm 755 2>/dev/null)" &&
            keep ca.pem "$(cat "$trusted")"
    }

    # apt reads no CA variable.
    set_apt_trust() {
        command -v apt-get >/dev/null || return 0
        readable=$(bundle_for_apt) || readable=$trusted
        settings=$(grep -v '// depmirror$' "${APT_CONFIG:-/dev/null}" 2>/dev/null
            printf 'Acquire::https::CaInfo "%s"; // depmirror' "$readable")
        config=$(umask 077 && keep apt.conf "$settings") && put APT_CONFIG "$config"
    }

    set_proxies() {
        host=${proxy#*://} && host=${host#*@} && host=${host%:*} && host=${host#\[} && host=${host%\]}
        direct=localhost,127.0.0.1,::1
        case ,$direct, in *,"$host",*) ;; *) direct=$direct,$host ;; esac
        for name in http_proxy https_proxy all_proxy no_proxy; do
            old=$(value_of $name)
            case $old in '' | "$proxy" | "$proxy/" | "$direct" | "$DEPMIRROR_PROXY") continue ;; esac
            case $name in no_proxy) test "$(value_of https_proxy)" = "${DEPMIRROR_PROXY:-/}" && continue ;; esac
            { test -n "$scratch" && test $name != no_proxy; } ||
                note "replaced $name in this shell;" \
                    "depmirror commands in it still use the old value to reach upstream"
            put "DEPMIRROR_PARENT_$(upper $name)" "$old"
        done
        for name in http_proxy https_proxy HTTP_PROXY HTTPS_PROXY DEPMIRROR_PROXY; do
            put $name "$proxy"
        done
        put no_proxy "$direct"
        put NO_PROXY "$direct"
        drop all_proxy
        drop ALL_PROXY
        case $proxy in *@*) put GIT_HTTP_PROXY_AUTHMETHOD basic ;; esac
        case $proxy in https://*) put GIT_PROXY_SSL_CAINFO "$trusted" ;; esac
    }

    # Every git reads this form, where GIT_CONFIG_COUNT needs 2.31.
    git_setting() { printf ' %s' "$(quote "$1=$2")"; }
    git_list() { git -C / config --get-regexp "$1" 2>/dev/null; }

    # `depmirror run` has a remote helper that can fall back on SSH or git://. git runs it for the
    # scheme HTTP. An alias finds it without a change of PATH, but only in git 2.29 and later.
    choose_helper() {
        twins=$gateway daemon_route=ssh helper='' path_suffix=''
        test -n "$scratch" && test -n "$DEPMIRROR_BYPASS" && test -z "$GIT_ALLOW_PROTOCOL" || return 0
        if git version 2>/dev/null | grep -Eq 'version (1\.|2\.(1?[0-9]|2[0-8])\.)'; then
            case $DEPMIRROR_BYPASS in *:*) return 0 ;; esac
            path_suffix=:$DEPMIRROR_BYPASS
        fi
        twins=HTTP${gateway#http} daemon_route=git helper=$DEPMIRROR_BYPASS/git-remote-HTTP
    }

    gateway_for() {
        case $1 in
        https://*) printf %s "$gateway/${1#https://}" ;;
        git://*) printf %s "$twins/-/$daemon_route/${1#git://}" ;;
        ssh://git@*) printf %s "$twins/-/ssh/${1#ssh://git@}" ;;
        git@*) printf %s "$twins/-/scp/${1#git@}" ;;
        *) return 1 ;;
        esac
    }

    # A rule cannot be taken back, but a longer one wins: so add one for each next character.
    outbid_rule() {
        base=$(gateway_for "$1") || return
        note "overrode git's insteadOf rule for $1, which points at another port"
        git_setting "url.$1.pushInsteadOf" "$1"
        for next in $(echo abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/. |
            fold -w 1); do
            printf " 'url.%s.insteadOf=%s'" "$base$next" "$1$next"
        done
    }

    git_settings() {
        # To git all hosts behind the gateway are one, and would get each other's passwords.
        git_setting "credential.${gateway%%/-/*}.useHttpPath" true
        if test -n "$helper"; then
            git_setting alias.remote-HTTP "!$(quote "$helper")"
            git_setting protocol.HTTP.allow always
        fi
        for prefix in git:// ssh://git@ git@; do
            git_setting "url.$(gateway_for $prefix).insteadOf" $prefix
            git_setting "url.$prefix.pushInsteadOf" $prefix
        done
        git_list '^http\.(.*\.)?proxy$' | while read -r key value; do
            test "$value" = "$proxy" && continue
            note "overrode git's http.proxy, which beats the environment;" \
                "depmirror still uses http.proxy to reach upstream, if no variable names a proxy"
            git_setting "$key" "$proxy"
        done
        git_list '^url\.http://(127\.[0-9.]+|localhost|\[::1\]):.*\.insteadof$' |
            while read -r key prefix; do
                case $key$prefix in "url.$gateway/"* | *\'*) ;; *) outbid_rule "$prefix" ;; esac
            done
    }

    set_git() {
        own=$GIT_CONFIG_PARAMETERS
        case $own in *"${DEPMIRROR_GIT_SETTINGS:-/none/}"*)
            own=${own%%"$DEPMIRROR_GIT_SETTINGS"*}${own#*"$DEPMIRROR_GIT_SETTINGS"}
            own=${own% } && own=${own# }
            ;;
        esac
        GIT_CONFIG_PARAMETERS=$own
        test -n "$own" || unset GIT_CONFIG_PARAMETERS
        ours=$(git_settings)
        ours=${ours# }
        put DEPMIRROR_GIT_SETTINGS "$ours"
        put GIT_CONFIG_PARAMETERS "${own:+$own }$ours"
    }

    # What a client takes from a cache of its own is not fetched, and so would not be pinned.
    set_recording() {
        put PIP_NO_CACHE_DIR off # the spelling that old and new pips both take for "no cache"
        put PIP_PROXY "$proxy"
        put UV_NO_CACHE 1
        put npm_config_cache "$scratch/npm"
        put npm_config_proxy "$proxy"
        put npm_config_https_proxy "$proxy"
        put npm_config_noproxy "$direct"
        put npm_config_audit false
        put npm_config_update_notifier false
        drop CPM_SOURCE_CACHE
        put CONDA_PKGS_DIRS "$scratch/conda"
        put CONDA_NUMBER_CHANNEL_NOTICES 0
        # A soft link into that cache would break when the run ends.
        for name in CONDA MAMBA; do
            put ${name}_ALLOW_SOFTLINKS false
            put ${name}_ALWAYS_SOFTLINK false
        done
    }

    set_trust || { note "error: cannot write the CA bundle under $directory" && exit 1; }
    set_apt_trust
    set_proxies
    choose_helper
    set_git
    depmirror_set_java
    depmirror_set_path
    depmirror_warn_of_own_proxies
    test -z "$scratch" || set_recording
)

# For clients that read no variable, such as CMake before 3.25, and for commands under sudo.
depmirror_install_ca() (
    set +eu
    PATH=$PATH:/usr/sbin:/sbin
    name=depmirror-$(printf %s "$1" | cksum | cut -d ' ' -f 1).crt
    add() {
        test -w "$2" && command -v "$3" >/dev/null && printf '%s\n' "$1" >"$2/$name" &&
            "$3" >/dev/null 2>&1 && echo "depmirror: added its CA to the system's, as $2/$name" >&2
    }
    case $DEPMIRROR_SYSTEM_CA in off | no | false | 0) exit 0 ;; esac
    add "$1" /usr/local/share/ca-certificates update-ca-certificates ||
        add "$1" /etc/pki/ca-trust/source/anchors update-ca-trust ||
        echo "depmirror: the system's CAs are unchanged, which takes root and ca-certificates;" \
            "CMake before 3.25 then needs -DCMAKE_TLS_CAINFO=\$SSL_CERT_FILE" >&2
)

depmirror_apply() {
    depmirror_install_ca "$2"
    eval "$(depmirror_exports "$1" "$2" "$3" || echo false)"
    case $- in *i*) ;; *s*)
        echo "depmirror: if this script was piped to a shell, eval it instead to keep its exports" >&2
        ;;
    esac
}
