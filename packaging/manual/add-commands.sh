#!/bin/sh
# Usage: add-commands.sh DEPMIRROR PAGE
# Prints PAGE, with the binary's own help on its commands and options in place of @COMMANDS@.
set -eu

depmirror=$1 page=$2
commands=$("$depmirror" --help | awk '/^  [a-z]/ { print $1 }')
test -n "$commands"

to_markdown() {
    awk '
    /^usage: / { sub(/^usage: /, "### "); print; next }
    /^Examples?:$/ { print "```"; example = 1; next }
    example && /^$/ { print "```"; example = 0 }
    example { sub(/^ +/, ""); print; next }
    /^Options.*:$/ { print "| option | meaning |"; next }
    /^  -/ {
        form = $1 ($2 ~ /^[A-Z][A-Z:.=_]+$/ ? " " $2 : "")
        meaning = substr($0, length(form) + 3)
        sub(/^ +/, "", meaning)
        print "| `" form "` | " meaning " |"
        next
    }
    { print }'
}

sed '/^@COMMANDS@$/,$d' "$page"
printf '## Commands\n\n'
for command in $commands; do
    "$depmirror" "$command" --help | grep -v '^  --help ' | to_markdown
    echo
done
printf '## Options of all commands\n\n'
"$depmirror" --help | sed -n '/^Options/,/^$/p' | to_markdown
sed '1,/^@COMMANDS@$/d' "$page"
