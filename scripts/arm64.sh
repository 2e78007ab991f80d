#!/bin/bash
# Cross-builds build/arm64/sidelight. The arm64 forms of the libraries in scripts/packages.txt come
# from Debian's archive, and are unpacked in the cache: dpkg's architectures stay as they are.
# shellcheck source=scripts/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"

folder=build/arm64

# The cross compiler comes with a C library.
mapfile -t packages < <(rows scripts/packages.txt |
    awk '$1 == "build" && $3 ~ /^library:/ && $2 != "libc6-dev" {print $2}')
libraries=$cache/arm64-libraries/$(sha256sum <<<"${packages[*]}" | cut -c1-16)

fetch_libraries() {
    local package
    lock arm64-libraries
    [ ! -d "$libraries" ] || return 0
    say "Unpacking the arm64 libraries in $libraries"
    rm -rf "$libraries.partial"
    mkdir -p "$libraries.partial"
    cd "$libraries.partial"
    use_private_lists arm64
    apt-get "${apt[@]}" download "${packages[@]}" ||
        fail "cannot fetch the arm64 libraries; give apt a source that has arm64, or build on arm64"
    for package in *.deb; do
        dpkg-deb -x "$package" root
    done
    mv root "$libraries"
    rm -rf "$libraries.partial"
}

(fetch_libraries)

constants=$(printf "[constants]\nlibraries = '%s'" "$libraries")
if [ ! -e $folder/build.ninja ] || [ "$(cat $folder/libraries.ini)" != "$constants" ]; then
    rm -rf $folder
    mkdir -p $folder
    echo "$constants" >$folder/libraries.ini
    meson setup $folder --cross-file $folder/libraries.ini --cross-file scripts/arm64.ini
fi
ninja -C $folder
