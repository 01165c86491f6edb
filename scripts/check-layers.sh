#!/bin/sh
# Checks the structure of the source:
# - a folder includes only from itself, and from the folders after it in LAYERS;
# - a header under include/ is used by more than one folder;
# - no modules (a .c file with its header) include each other in a cycle.
set -eu

LAYERS='. cli doctor server
    project/adopt project/repair project/check project/pin project/scan project/cmake project
    jobs/bundle jobs/verify jobs/gc jobs/sync jobs
    packages/apt packages/lfs packages/oci packages
    git/serve git/update git/bucket git/fill git/graph git/protocol files
    auth bucket upstream mirror recorder store lock http config base'

# Prints "MODULE INCLUDED_MODULE" for each of our own includes.
list_includes() {
    grep -rE --include='*.[ch]' '^#include "' src include | sed -E '
        s,^(src|include/depmirror)/([^:]*)\.[ch]:#include "(.*)\.h",\2 \3,
        s, depmirror/, /,
        s,^(.*/)([^/ ]*) ([^/]),\1\2 /\1\3,
        s, /, ,'
}

status=0
list_includes | LAYERS=$LAYERS awk '
    function folder(module) { return sub("/[^/]*$", "", module) ? module : "." }
    function fail(message) { print "error: " message > "/dev/stderr"; failed = 1 }
    BEGIN { for (i = split(ENVIRON["LAYERS"], names); i > 0; i--) rank[names[i]] = i }
    !(folder($1) in rank) { fail($1 " is in a folder that LAYERS does not list"); next }
    folder($2) in rank && rank[folder($2)] < rank[folder($1)] {
        fail($1 " includes " $2 ", which is in a higher layer")
    }
    END { exit failed }' || status=1

for header in $(cd include && find depmirror -name '*.h'); do
    folder=$(dirname "${header#depmirror/}")
    if ! grep -rlF --include='*.[ch]' "\"$header\"" src include packaging |
        grep -qvE "^src/$folder/[^/]*$"; then
        echo "error: only src/$folder uses include/$header; move it there" >&2
        status=1
    fi
done

list_includes | tsort >/dev/null || status=1
exit $status
