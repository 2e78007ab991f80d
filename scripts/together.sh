#!/bin/bash
# Runs shell commands at the same time, each to its end, and fails if any of them does.
# Usage: together.sh COMMAND...
# shellcheck source=scripts/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"

# Commands started with & would be deaf to Ctrl-C.
# shellcheck disable=SC2016
printf '%s\0' "$@" | xargs -0 -n 1 -P 0 sh -c 'sh -c "$0" || { echo "Failed: $0" >&2; exit 1; }'
