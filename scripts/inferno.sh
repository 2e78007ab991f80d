#!/bin/bash
# Builds inferno from its crate, and links its programs as build/inferno.
# Usage: inferno.sh [--debug]   unoptimised, as build/inferno-debug: sooner built, for the tests
# shellcheck source=scripts/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"

version=0.12.8
suffix=${1:+-debug}
folder=$cache/inferno/$version$suffix

PATH=$PATH:${CARGO_HOME:-${HOME:-}/.cargo}/bin

lock inferno
if [ ! -x "$folder/bin/inferno-flamegraph" ]; then
    has cargo || fail "inferno is built with cargo, which is not on PATH; install Rust, as with rustup."
    say "Building inferno in $folder"
    CARGO_PROFILE_DEV_DEBUG=false cargo install --quiet --locked "$@" --version "$version" \
        --root "$folder" --bin inferno-flamegraph --bin inferno-collapse-perf inferno
fi
mkdir -p build
ln -sfn "$folder/bin" "build/inferno$suffix"
