#!/bin/bash
# Installs interpreters of scripts/pythons.txt from conda-forge, each in pythons/NAME of the cache.
# Usage: pythons.sh [NAME...]   with no name, all of them
# shellcheck source=scripts/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"

install_python() {
    local name=$1 role=$2 specification=$3
    if ! install_from_conda_forge "Python $name" "$cache/pythons/$name" bin/python "$specification"; then
        [ "$role" = if-served ] || fail "cannot install Python $name from conda-forge"
        say "Python $name cannot be had from conda-forge, so it will NOT be tested."
    fi
}

for name in "$@"; do
    rows scripts/pythons.txt | cut -d' ' -f1 | grep -Fx -- "$name" >/dev/null ||
        fail "there is no Python \"$name\" in scripts/pythons.txt"
done

lock pythons
mkdir -p "$cache/pythons"
while read -r name role specification; do
    if [[ $# -eq 0 || " $* " == *" $name "* ]]; then
        install_python "$name" "$role" "$specification"
    fi
done < <(rows scripts/pythons.txt)
