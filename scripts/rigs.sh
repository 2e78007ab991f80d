#!/bin/bash
# Prepares what the test rigs need, in the cache. Nothing is installed, and apt's own state is not
# touched. The tests of a rig that cannot be had are skipped, and say why.
# Usage: rigs.sh [PART...]   with no part, all but kubelet
#   buildah       builds a container image, with no daemon
#   guest-amd64   a kernel, its modules and BusyBox, for QEMU
#   guest-arm64   the same, and a /usr with Python, since the host's programs do not run there
#   java-arm64    a JVM for that guest
#   kubelet       a node's programs: conda-forge's kubelet, Debian's containerd and CNI plugins
#   kubernetes    kube-apiserver, etcd and kubectl, from conda-forge
#   musl-python   CPython, built against musl
#   slurm         Slurm and MUNGE, unpacked: installed, they would start daemons at every boot
# shellcheck source=scripts/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"

parts=(buildah guest-amd64 guest-arm64 java-arm64 kubernetes musl-python slurm)

# What the guest needs to reach its root and the tests, each after those that it depends on.
guest_modules=(virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci
    virtio_console netfs fscache 9pnet 9pnet_virtio 9p overlay)
# And what a test loads to have a disk.
disk_modules=(brd crc16 crc32c_generic mbcache jbd2 ext4)
# And to have a network, and give one to pods.
network_modules=(failover net_failover virtio_net veth)

# QEMU starts an ELF kernel at once, where unpacking it under emulation takes five seconds.
unpack_kernel() {
    local offset
    offset=$(LC_ALL=C grep -aboP '\xfd7zXZ\x00' "$1" | cut -d: -f1 | sed -n 1p) &&
        xz -dc --single-stream < <(tail -c "+$((offset + 1))" "$1")
}

copy_modules() {
    local folder=$1 module file number=10
    mkdir "$folder"
    for module in "${@:2}"; do
        # One that is missing is built in.
        file=$(find . -name "$module.ko" -o -name "$module.ko.xz")
        [ -z "$file" ] || xz -dcf "$file" >"$folder/$number-$module.ko"
        number=$((number + 1))
    done
}

prepare_guest() {
    local architecture=$1 result=$2 image
    use_private_lists "$architecture"
    image=$(apt-cache "${apt[@]}" depends "linux-image-$architecture" |
        awk '$1 == "Depends:" && $2 ~ /^linux-image/ {print $2}')
    apt-get "${apt[@]}" download "$image" busybox-static
    dpkg-deb -x busybox-static_*.deb busybox
    dpkg-deb --fsys-tarfile "$image"_*.deb |
        tar -x --wildcards '*/boot/*' '*/virtio*.ko*' '*/kernel/fs/*' '*/kernel/net/9p/*' \
            '*/kernel/lib/*' '*/kernel/crypto/*' '*/drivers/block/*' '*failover.ko*' '*/veth.ko*'

    find busybox -path '*/bin/busybox' -exec cp {} "$result" \;
    cp boot/config-* "$result/config"
    if [ "$architecture" != amd64 ] || ! unpack_kernel boot/vmlinuz-* >"$result/kernel"; then
        cp boot/vmlinuz-* "$result/kernel"
    fi
    copy_modules "$result/modules" "${guest_modules[@]}"
    copy_modules "$result/disk-modules" "${disk_modules[@]}"
    copy_modules "$result/network-modules" "${network_modules[@]}"
    [ "$architecture" = amd64 ] || prepare_guest_programs "$result"
}

# Unpacks packages and all that they depend on, and leaves their /usr in RESULT.
# Usage: unpack_with_dependencies RESULT PACKAGE...
unpack_with_dependencies() {
    local package folder
    mkdir -p archives/partial
    apt-get "${apt[@]}" install --download-only --no-install-recommends "${@:2}" >/dev/null
    for package in archives/*.deb; do
        dpkg-deb -x "$package" root
    done
    mv root/usr "$1"
    for folder in root/{bin,sbin,lib}; do
        [ ! -d "$folder" ] || cp -a "$folder" "$1/usr"
    done
}

prepare_guest_programs() {
    local result=$1
    unpack_with_dependencies "$result" python3 dash coreutils util-linux
    # Compiling modules under emulation takes seconds. Bytecode is the same on every processor.
    /usr/bin/python3 -m compileall -q -j 0 -s "$result" -p / "$result"/usr/lib/python3.*
}

# The guest has the other libraries that it needs. Its settings are links into /etc.
prepare_java_arm64() {
    local result=$1 package link
    use_private_lists arm64
    package=$(apt-cache "${apt[@]}" depends default-jre-headless |
        awk '$1 == "Depends:" && $2 ~ /^openjdk/ {print $2}')
    apt-get "${apt[@]}" download "$package" libstdc++6
    for package in *.deb; do
        dpkg-deb -x "$package" root
    done
    while read -r link; do
        [ ! -f "root$(readlink "$link")" ] || cp --remove-destination "root$(readlink "$link")" "$link"
    done < <(find root/usr/lib/jvm -lname '/etc/*')
    mv root/usr/lib/jvm/java-??-openjdk-arm64/* "$result"
    cp -L root/usr/lib/*/libstdc++.so.6 "$result/lib"
}

# Debian's sources of packages, as sources of source packages, in the folder `sources`.
list_source_archives() {
    local file
    mkdir sources
    for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
        [ ! -f "$file" ] || sed -E -e 's/^Types:.*/Types: deb-src/' -e '/^deb-src /d' \
            -e 's/^deb /deb-src /' "$file" >"sources/${file##*/}"
    done
}

# Laid out as Alpine's is: position-independent, with a shared libpython, and stripped.
prepare_musl_python() {
    local result=$1 package triplet
    package=$(basename "$(readlink -f /usr/bin/python3)")
    triplet=$(uname -m)-linux-musl
    list_source_archives
    use_private_lists "$(dpkg --print-architecture)" -o Dir::Etc::SourceList=/dev/null \
        -o "Dir::Etc::SourceParts=$PWD/sources"
    apt-get "${apt[@]}" source --download-only --tar-only "$package"
    tar -x --strip-components=1 -f "$package"_*.orig.tar.?z

    # musl-gcc gives glibc's triplet, and the build would then take glibc's headers.
    cat >musl-cc <<END
#!/bin/sh
case \$1 in *-print-multiarch) exec echo $triplet ;; esac
exec musl-gcc "\$@"
END
    chmod +x musl-cc
    # The tests need none of these, and they take long.
    printf '%s\n' '*disabled*' _decimal pyexpat _elementtree _codecs_{cn,hk,iso2022,jp,kr,tw} \
        audioop cmath _zoneinfo >Modules/Setup.local
    {
        CC=$PWD/musl-cc PKG_CONFIG=false OPT='-O0 -DNDEBUG' ./configure --build="$triplet" \
            --prefix=/ --enable-shared --without-static-libpython --without-ensurepip \
            --disable-test-modules LDFLAGS="-s -Wl,-rpath,'\$\$ORIGIN/../lib'" &&
            MAKEFLAGS='' make -j "$(nproc)"
    } >log 2>&1 || fail "$(tail -n 20 log)"

    # `make install` would take as long again, to compile a library of which the tests use little.
    mkdir -p "$result"/{bin,lib}
    cp python "$result/bin"
    cp libpython3.*.so.* "$result/lib"
    rm -r Lib/test
    mv Lib "$result/lib/$package"
    mv "$(cat pybuilddir.txt)" "$result/lib/$package/lib-dynload"
}

# The rig lays this beneath the system's own /usr.
prepare_slurm() {
    local result=$1 program
    use_private_lists "$(dpkg --print-architecture)"
    unpack_with_dependencies "$result" slurmctld slurmd slurm-client munge
    # Installing would make these links.
    for program in "$result"/usr/sbin/*-wlm; do
        [ ! -e "$program" ] || ln -s "${program##*/}" "${program%-wlm}"
    done
}

# They need only the C library, and the packages that they ask for hold a whole node's programs.
prepare_kubernetes() {
    local result=$1
    install_from_conda_forge Kubernetes "$PWD/packages" bin/kubectl --no-deps \
        kubernetes-{server,client}=1.34 etcd
    mv packages/bin/{kube-apiserver,kubectl,etcd} "$result"
}

# Installed, it would bring iptables and newer login programs with it.
prepare_buildah() {
    local result=$1 libraries
    use_private_lists "$(dpkg --print-architecture)"
    apt-get "${apt[@]}" download buildah
    dpkg-deb -x buildah_*.deb program
    mapfile -t libraries < <(dpkg-deb --field buildah_*.deb Depends | grep -oP '\blib(?!c6)[^ ,]+')
    unpack_with_dependencies "$PWD" "${libraries[@]}"
    mkdir "$result/lib"
    cp -a usr/lib/*/lib{assuan,devmapper,gpg-error,gpgme,seccomp,udev}.so* "$result/lib"
    mv program/usr/bin/buildah "$result"
}

# Unpacked, since installing containerd would start it on the host.
prepare_kubelet() {
    local result=$1 package
    install_from_conda_forge kubelet "$PWD/packages" bin/kubelet --no-deps kubernetes-node=1.34
    use_private_lists amd64
    apt-get "${apt[@]}" download containerd containernetworking-plugins
    for package in *.deb; do
        dpkg-deb -x "$package" root
    done
    mv packages/bin/kubelet root/usr/bin/{containerd,containerd-shim-runc-v2,ctr} \
        root/usr/lib/cni/{host-local,loopback,ptp} "$result"
}

# Runs in a scratch folder. The result appears under its name only when it is whole.
prepare() {
    local part=$1 scratch=$cache/rigs/$1.partial
    rm -rf "$scratch"
    mkdir -p "$scratch/result"
    cd "$scratch"
    case $part in
    buildah) prepare_buildah "$scratch/result" ;;
    guest-*) prepare_guest "${part#guest-}" "$scratch/result" ;;
    java-arm64) prepare_java_arm64 "$scratch/result" ;;
    kubelet) prepare_kubelet "$scratch/result" ;;
    kubernetes) prepare_kubernetes "$scratch/result" ;;
    musl-python) prepare_musl_python "$scratch/result" ;;
    slurm) prepare_slurm "$scratch/result" ;;
    esac
    mv result "$cache/rigs/$part"
    rm -rf "$scratch"
}

for part in "$@"; do
    [[ " ${parts[*]} kubelet " == *" $part "* ]] ||
        fail "there is no part \"$part\"; use ${parts[*]} kubelet"
done
[ $# -gt 0 ] || set -- "${parts[@]}"

lock rigs
[ -d "$cache/rigs/guest-amd64/network-modules" ] || rm -rf "$cache/rigs/guest-amd64"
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
        say "$part could not be prepared, so its tests are skipped."
done
