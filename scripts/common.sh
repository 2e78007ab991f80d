# shellcheck shell=bash
# Sourced by every script: stops on errors, goes to the project's root and finds the download cache.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cache=${SIDELIGHT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/sidelight}

say() {
    echo "$*" >&2
}

fail() {
    say "$@"
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

# The lines of a table, without comments and blank lines.
rows() {
    sed -e 's/#.*//' -e '/^[[:space:]]*$/d' "$1"
}

# Waits for the named lock and holds it until the script ends. Clones share the cache.
lock() {
    mkdir -p "$cache/locks"
    exec 9>"$cache/locks/$1"
    flock 9
}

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

# Does nothing if PREFIX/PROGRAM is there. A failure leaves nothing behind.
# Usage: install_from_conda_forge TITLE PREFIX PROGRAM ARGUMENT...
install_from_conda_forge() {
    local title=$1 prefix=$2 program=$2/$3 installer log
    # The marker outlives an installation that was cut short.
    if [ -e "$program" ] && [ ! -e "$prefix.partial" ]; then
        return
    fi
    installer=$(command -v micromamba || command -v mamba || command -v conda) ||
        fail "cannot install $title: there is no micromamba, mamba or conda; install one of" \
            "them, or put it at $program"
    say "Installing $title in $prefix"
    rm -rf "$prefix"
    mkdir -p "${prefix%/*}"
    touch "$prefix.partial"
    if log=$("$installer" create --yes --prefix "$prefix" --override-channels \
        --channel conda-forge "${@:4}" 2>&1 </dev/null); then
        rm "$prefix.partial"
        return
    fi
    rm -rf "$prefix" "$prefix.partial"
    tail -n 3 <<<"$log" >&2
    return 1
}

# Brings node_modules/ in line with the lock file.
install_node_modules() (
    lock node-modules
    if ! cmp -s package-lock.json node_modules/.installed; then
        say "Installing the npm packages in node_modules/"
        npm ci --ignore-scripts --no-audit --no-fund --loglevel=error >&2 &&
            cp package-lock.json node_modules/.installed
    fi
)
