#!/bin/bash
# Installs JDKs and what runs on them, in the cache.
# Usage: jvms.sh [PART...]   with no part, all that the tests use
#   8, 11, 17...     that JDK, in jdks/
#   flink            Flink, and a Python with PyFlink
#   async-profiler   the benchmarks' peer; it needs a JDK 17 first
# shellcheck source=scripts/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"

flink=2.1.0
async_profiler=4.4

install_async_profiler() {
    local folder=$cache/async-profiler platform=linux-x64
    [ ! -e "$folder/libasyncProfiler.so" ] || return 0
    [ "$(uname -m)" = x86_64 ] || platform=linux-arm64
    say "Installing async-profiler in $folder"
    mkdir -p "$folder"
    cd "$folder"
    mvn --quiet --batch-mode dependency:copy -DoutputDirectory=. \
        "-Dartifact=tools.profiler:async-profiler:$async_profiler"
    "$cache/jdks/17/bin/jar" xf "async-profiler-$async_profiler.jar" "$platform"
    mv "$platform/libasyncProfiler.so" .
}

[ $# -gt 0 ] || set -- 8 11 17 21 25 flink

lock jvms
for part in "$@"; do
    case $part in
    async-profiler) (install_async_profiler) ;;
    flink)
        install_from_conda_forge Flink "$cache/flink" bin/python "apache-flink=$flink" python=3.11 ||
            fail "cannot install Flink from conda-forge"
        ;;
    *)
        # What a JDK depends on is for windows, fonts and sound.
        install_from_conda_forge "JDK $part" "$cache/jdks/$part" bin/javac --no-deps "openjdk=$part" ||
            fail "cannot install JDK $part from conda-forge"
        ;;
    esac
done
