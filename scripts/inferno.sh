#!/bin/bash
# Builds inferno from its crate, for the tests and the benchmarks,
# and links its programs as build/inferno.
# shellcheck source=scripts/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"

version=0.12.8
folder=$cache/inferno/$version

PATH=$PATH:${CARGO_HOME:-${HOME:-}/.cargo}/bin

lock inferno
if [ ! -x "$folder/bin/inferno-flamegraph" ]; then
    has cargo || fail "inferno is built with cargo, which is not on PATH; install Rust, as with rustup."
    say "Building inferno in $folder"
    cargo install --quiet --locked --version "$version" --root "$folder" \
        --bin inferno-flamegraph --bin inferno-collapse-perf inferno
fi
mkdir -p build
ln -sfn "$folder/bin" build/inferno
