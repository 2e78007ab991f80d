#!/bin/bash
# Fetches the real consumers of our formats: speedscope into node_modules/, and pprof, built from
# its Go module, as build/pprof. The tests of one that cannot be had are skipped, and say why.
# shellcheck source=scripts/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"

pprof_version=v0.0.0-20261118010117-084b33a85f63

install_pprof() {
    local folder=$cache/pprof/$pprof_version
    lock pprof
    if [ ! -x "$folder/pprof" ]; then
        say "Building pprof in $folder"
        GOBIN=$folder CGO_ENABLED=0 go install "github.com/google/pprof@$pprof_version" || return
    fi
    mkdir -p build
    ln -sfn "$folder/pprof" build/pprof
}

if has npm && ! install_node_modules; then
    say "npm $(npm --version) could not install speedscope; its tests are skipped."
fi
if has go && ! install_pprof; then
    say "$(go version) could not build pprof; its tests are skipped. It needs Go 1.21 or later."
fi
