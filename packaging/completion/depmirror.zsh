#compdef depmirror
# It takes the commands and options from the binary's help.

local program=${~words[1]} line name value meaning action
local -a help commands specs keys=(@KEYS@)

if (( CURRENT == 2 )); then
    for line in ${(M)${(f)"$($program --help)"}:#  [a-z]*}; do
        commands+=("${${=line}[1]}:${line##*  }")
    done
    _describe command commands
    return
fi

help=(${(f)"$($program $words[2] --help 2>/dev/null)"})
for line in ${(M)help:#  -*}; do
    name=${${=line}[1]} value=${(M)${${=line}[2]}:#[A-Z][A-Z:.=_]##}
    meaning=${${line#  $name $value}## #}
    case $value in
    DIR) action='_files -/' ;;
    FILE) action=_files ;;
    SECTION.*) action='{compadd -S = -a keys}' ;;
    *) action=' ' ;;
    esac
    [[ -z $value ]] || name+=${${${(M)name:#--*}:+=}:-+}
    specs+=("*${name}[${meaning//(#m)[\]\[]/\\$MATCH}]${value:+:${value//:/\\:}:$action}")
done

case $help[1] in
*' setup git'*) specs+=('1:client:(git)') ;;
*' DIR'*) specs+=('1:directory:_files -/') ;;
*' FILE'*) specs+=('1:file:_files') ;;
*' PATH'*) specs+=('*:path:_files') ;;
*' COMMAND'*) specs+=('*::command:_normal') ;;
esac
shift words
(( CURRENT-- ))
_arguments -S $specs
