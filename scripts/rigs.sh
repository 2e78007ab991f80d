#!/bin/bash
# Prepares what the test rigs need from Debian's archive, in the cache. Nothing is installed, and
# apt's own state is not touched. The tests of a rig that cannot be had are skipped, and say why.
# Usage: rigs.sh [PART...]   with no part, all of them
#   guest-amd64   a kernel, its modules and BusyBox, for QEMU
# shellcheck source=scripts/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"

parts=(guest-amd64)

# What the guest needs to reach its root and the tests, each after those that it depends on.
guest_modules=(virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci
    virtio_console netfs fscache 9pnet 9pnet_virtio 9p overlay)

# Sets `apt` to options for package lists of our own, in the working folder, and fetches them.
# Usage: use_private_lists ARCHITECTURE [OPTION...]
use_private_lists() {
    mkdir -p lists/partial
    : >status
    apt=(-qq -o "APT::Architecture=$1" -o "APT::Architectures=$1" -o "Dir::State::Lists=$PWD/lists"
        -o "Dir::State::status=$PWD/status" -o "Dir::Cache=$PWD" -o Acquire::Languages=none
        -o Acquire::Retries=3 -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=true "${@:2}")
    # A source that has nothing to do with us may be out of reach.
    apt-get "${apt[@]}" -o Acquire::Retries=0 update || true
}

# QEMU starts an ELF kernel at once, where unpacking it under emulation takes five seconds.
unpack_kernel() {
    local offset
    offset=$(LC_ALL=C grep -aboP '\xfd7zXZ\x00' "$1" | cut -d: -f1 | sed -n 1p) &&
        xz -dc --single-stream < <(tail -c "+$((offset + 1))" "$1")
}

prepare_guest() {
    local architecture=$1 result=$2 image module file number=10
    use_private_lists "$architecture"
    image=$(apt-cache "${apt[@]}" depends "linux-image-$architecture" |
        awk '$1 == "Depends:" && $2 ~ /^linux-image/ {print $2}')
    apt-get "${apt[@]}" download "$image" busybox-static
    dpkg-deb -x busybox-static_*.deb busybox
    dpkg-deb --fsys-tarfile "$image"_*.deb |
        tar -x --wildcards '*/boot/*' '*/virtio*.ko*' '*/kernel/fs/*' '*/kernel/net/9p/*'

    mkdir "$result/modules"
    find busybox -path '*/bin/busybox' -exec cp {} "$result" \;
    cp boot/config-* "$result/config"
    unpack_kernel boot/vmlinuz-* >"$result/kernel" || cp boot/vmlinuz-* "$result/kernel"
    for module in "${guest_modules[@]}"; do
        # One that is missing is built in.
        file=$(find . -name "$module.ko" -o -name "$module.ko.xz")
        [ -z "$file" ] || xz -dcf "$file" >"$result/modules/$number-$module.ko"
        number=$((number + 1))
    done
}

# Runs in a scratch folder. The result appears under its name only when it is whole.
prepare() {
    local part=$1 scratch=$cache/rigs/$1.partial
    rm -rf "$scratch"
    mkdir -p "$scratch/result"
    cd "$scratch"
    case $part in
    guest-*) prepare_guest "${part#guest-}" "$scratch/result" ;;
    esac
    mv result "$cache/rigs/$part"
    rm -rf "$scratch"
}

for part in "$@"; do
    [[ " ${parts[*]} " == *" $part "* ]] || fail "there is no part \"$part\"; use ${parts[*]}"
done
[ $# -gt 0 ] || set -- "${parts[@]}"

lock rigs
for part in "$@"; do
    [ ! -d "$cache/rigs/$part" ] || continue
    say "Preparing $part in $cache/rigs"
    # As the condition of an `if`, the steps would go on after an error.
    set +e
    (
        set -e
        prepare "$part"
    )
    set -e
    [ -d "$cache/rigs/$part" ] ||
        say "$part could not be prepared, so its tests are skipped. It needs Debian's archive."
done
