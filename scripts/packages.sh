#!/bin/bash
# Finds which system packages of scripts/packages.txt are missing.
# Usage: packages.sh check GROUP...     names them and fails
#        packages.sh install GROUP...   installs them with apt; names them where there is none
# shellcheck source=scripts/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"

is_present() {
    local subject=${1#*:} program
    case $1 in
    program:*)
        for program in ${subject//,/ }; do
            has "$program" && return
        done
        false
        ;;
    library:*) [[ $(${CC:-cc} "-print-file-name=$subject" 2>/dev/null) == /* ]] ;;
    module:*) python3 -c "import $subject" 2>/dev/null ;;
    file:*) compgen -G "$subject" >/dev/null ;;
    *) fail "scripts/packages.txt has an unknown probe, $1" ;;
    esac
}

# Sets `required` and `optional` to the missing packages of the groups.
find_missing() {
    local group package probe
    required=() optional=()
    while read -r group package probe; do
        if [[ " $* " != *" $group "* || " ${required[*]} " == *" $package "* ]] ||
            is_present "$probe"; then
            continue
        elif [[ $group == consumers || $group == rigs || $group == suite ]]; then
            optional+=("$package")
        else
            required+=("$package")
        fi
    done < <(rows scripts/packages.txt)
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    else
        sudo "$@"
    fi
}

# Ubuntu has Chromium only as a snap, which cannot read the tests' temporary files.
is_offered() {
    [ "$1" != chromium ] || ! grep -qsE '^ID(_LIKE)?=.*ubuntu' /etc/os-release
}

install_missing() {
    local wanted=() package
    for package in "${required[@]}" "${optional[@]}"; do
        if is_offered "$package"; then
            wanted+=("$package")
        fi
    done
    [ ${#wanted[@]} -gt 0 ] || return 0
    say "Installing with apt-get: ${wanted[*]}"
    as_root apt-get -qq update || say "Some of apt's lists could not be updated; going on."
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o Dpkg::Use-Pty=0 -o DPkg::Lock::Timeout=300 \
        install --no-install-recommends "${wanted[@]}" >/dev/null </dev/null
}

can_install() {
    has apt-get && { [ "$(id -u)" = 0 ] || has sudo; }
}

action=${1:-}
[[ $action == check || $action == install ]] || fail "usage: $0 check|install GROUP..."
shift
find_missing "$@"
if [[ $action == install && -n "${required[*]}${optional[*]}" ]] && can_install; then
    install_missing || say "apt-get could not install them."
    hash -r
    find_missing "$@"
fi

if [ ${#optional[@]} -gt 0 ]; then
    say "Not installed, so the tests that need them are skipped: ${optional[*]}"
fi
if [ ${#required[@]} -eq 0 ]; then
    exit 0
elif has apt-get; then
    fail "Packages are missing; as root, run: apt-get install ${required[*]}"
else
    fail "Packages are missing; install this system's equivalents of Debian's ${required[*]}" \
        "(with the static libraries; see docs/install.md)"
fi
