# bash completion for depmirror. It takes the commands and options from the binary's help.
# shellcheck shell=bash

_depmirror_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "$cur")
}

# The option's line of help, less its name, starts with what it takes.
_depmirror_value_of() {
    awk -v name="$1" '$1 == name && $2 ~ /^[A-Z][A-Z:.=_]+$/ { print $2 }' <<<"$help"
}

_depmirror() {
    local cur prev words cword split
    _init_completion -s -n : || return
    if ((cword == 1)); then
        _depmirror_offer -W "--help --version $("$1" --help | awk '/^  [a-z]/ { print $1 }')"
        return
    fi

    local help i
    help=$("$1" "${words[1]}" --help 2>/dev/null) || return
    if [[ ${words[1]} == run ]]; then
        for ((i = 2; i < COMP_CWORD; i++)); do
            [[ ${COMP_WORDS[i]} != -- ]] || { _command_offset $((i + 1)) && return; }
        done
    fi
    case $(_depmirror_value_of "$prev") in
    DIR) _filedir -d ;;
    FILE) _filedir ;;
    SECTION.*) _depmirror_offer -S = -W '@KEYS@' && compopt -o nospace ;;
    ?*) ;;
    *)
        [[ $split != true ]] || return
        case $cur/${help%%$'\n'*} in
        -*) _depmirror_offer -W "$(awk '/^  -/ { print $1 }' <<<"$help")" ;;
        */usage:*' setup git'*) _depmirror_offer -W git ;;
        */usage:*' DIR'*) _filedir -d ;;
        */usage:*' FILE'* | */usage:*' PATH'*) _filedir ;;
        */usage:*' COMMAND'*) _depmirror_offer -c ;;
        esac
        ;;
    esac
}

complete -F _depmirror depmirror
