#!/bin/sh
# Usage: install-from-conda.sh DIRECTORY PROGRAM PACKAGE...
# Installs packages from conda-forge there, unless DIRECTORY/bin has the program.
set -eu

directory=$(realpath -m "$1")
test -x "$directory/bin/$2" && exit 0
shift 2

for tool in micromamba mamba conda; do
    if command -v $tool >/dev/null; then
        echo "Installing $* into $directory with $tool"
        exec $tool create -y -q -p "$directory" --override-channels -c conda-forge "$@"
    fi
done
echo "error: this takes $* from conda-forge; install micromamba, mamba or conda" >&2
exit 1
