#!/bin/bash
# Runs the end-to-end tests: first those marked `parallel`, on every core, then the others in turn.
# Usage: pytest.sh [OPTION...]   they go to both runs of pytest
# shellcheck source=scripts/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"

pytest=(build/venv/bin/python -m pytest --durations=10 "$@")
workers=(--numprocesses "$(nproc)" --maxprocesses 8 --dist loadgroup --no-loadscope-reorder)

failed=()
"${pytest[@]}" --part parallel "${workers[@]}" || failed+=(parallel)
"${pytest[@]}" --part serial || failed+=(serial)
[ ${#failed[@]} -eq 0 ] || fail "Tests failed in these parts: ${failed[*]}"
