#!/bin/sh
# Usage: add-commands.sh DEPMIRROR PAGE
# Prints PAGE, with the binary's own help on its commands and options in place of @COMMANDS@.
set -eu

depmirror=$1 page=$2
commands=$("$depmirror" --help | awk '/^  [a-z]/ { print $1 }')
test -n "$commands"

sed '/^@COMMANDS@$/,$d' "$page"
for command in $commands; do "$depmirror" "$command" --help; done | awk '
    function print_options(command, shared,    i, line) {
        print "\n| option | meaning |"
        for (i = 1; i <= option_count[command]; i++)
            if ((takers[line = options[command, i]] == count) == shared)
                print line
    }
    /^usage: / { sub(/^usage: /, ""); sub(/ \[OPTION...\]$/, ""); synopsis[++count] = $0; next }
    /^  -/ {
        form = $1 ($2 ~ /^[A-Z][A-Z:.=_]+$/ ? " " $2 : "")
        meaning = substr($0, length(form) + 3)
        sub(/^ +/, "", meaning)
        takers[options[count, ++option_count[count]] = "| `" form "` | " meaning " |"]++
        next
    }
    NF { summary[count] = toupper(substr($0, 1, 1)) substr($0, 2) "." }
    END {
        print "## Commands"
        for (command = 1; command <= count; command++) {
            print "\n### " synopsis[command] "\n" summary[command]
            print_options(command, 0)
        }
        print "\n## Options of all commands"
        print_options(1, 1)
    }'
sed '1,/^@COMMANDS@$/d' "$page"
