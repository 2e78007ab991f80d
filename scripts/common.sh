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

# Brings node_modules/ in line with the lock file.
install_node_modules() {
    if ! cmp -s package-lock.json node_modules/.installed; then
        say "Installing the npm packages in node_modules/"
        npm ci --ignore-scripts --no-audit --no-fund --loglevel=error >&2 &&
            cp package-lock.json node_modules/.installed
    fi
}
