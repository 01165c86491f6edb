#!/bin/sh
# Usage: install-old-clients.sh DIRECTORY
# Installs the git and CMake of PaddlePaddle's Ubuntu 18.04 container there, from conda-forge.
set -eu

directory=$(realpath -m "$1")
test -x "$directory/bin/git" && test -x "$directory/bin/cmake" && exit 0

for tool in micromamba mamba conda; do
    if command -v $tool >/dev/null; then
        echo "Installing git 2.17.1 and CMake 3.16 into $directory with $tool"
        exec $tool create -y -q -p "$directory" --override-channels -c conda-forge \
            git=2.17.1 cmake=3.16
    fi
done
echo "error: the old clients come from conda-forge; install micromamba, mamba or conda" >&2
exit 1
