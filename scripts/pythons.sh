#!/bin/bash
# Installs interpreters of scripts/pythons.txt from conda-forge, each in pythons/NAME of the cache.
# Usage: pythons.sh [NAME...]   with no name, all of them
# shellcheck source=scripts/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"

find_installer() {
    command -v micromamba || command -v mamba || command -v conda ||
        fail "cannot install Python $1: there is no micromamba, mamba or conda; install one of" \
            "them, or put that interpreter at $cache/pythons/$1/bin/python"
}

install_python() {
    local name=$1 role=$2 specification=$3 prefix=$cache/pythons/$1 installer log
    # The marker outlives an installation that was cut short.
    if [ -x "$prefix/bin/python" ] && [ ! -e "$prefix.partial" ]; then
        return
    fi
    installer=$(find_installer "$name")
    say "Installing Python $name in $prefix"
    rm -rf "$prefix"
    touch "$prefix.partial"
    if log=$("$installer" create --yes --prefix "$prefix" --override-channels \
        --channel conda-forge "$specification" 2>&1 </dev/null); then
        rm "$prefix.partial"
        return
    fi
    rm -rf "$prefix" "$prefix.partial"
    tail -n 3 <<<"$log" >&2
    [ "$role" = if-served ] || fail "cannot install Python $name from conda-forge"
    say "Python $name cannot be had from conda-forge, so it will NOT be tested."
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
