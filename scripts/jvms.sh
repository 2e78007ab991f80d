#!/bin/bash
# Installs JDKs from conda-forge, each in jdks/VERSION of the cache.
# Usage: jvms.sh [VERSION...]   with no version, all that the tests use
# shellcheck source=scripts/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"

[ $# -gt 0 ] || set -- 8 11 17 21 25

lock jvms
for name in "$@"; do
    # What they depend on is for windows, fonts and sound.
    install_from_conda_forge "JDK $name" "$cache/jdks/$name" bin/javac --no-deps "openjdk=$name" ||
        fail "cannot install JDK $name from conda-forge"
done
