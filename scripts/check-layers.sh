#!/bin/sh
# Checks that each folder of the source includes only from itself and from those after it here.
set -eu

status=0
above=
for layer in cli doctor server project jobs packages git files bucket upstream store \
    lock http base; do
    if test -n "$above" &&
        grep -rnE "#include \"depmirror/($above)/" "src/$layer" "include/depmirror/$layer"; then
        echo "error: $layer includes from a layer above it" >&2
        status=1
    fi
    above=${above:+$above|}$layer
done
exit $status
