#!/bin/bash
# Runs the linters, in pinned versions, on every file that git does not ignore.
# Usage: lint.sh [CHECK...]   with no check, all of them; `format` rewrites the files instead
# shellcheck source=scripts/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"

all_checks=(includes clang-format ruff ruff-format mypy shellcheck eslint tsc clang-tidy)

# Runs the rest of the arguments on the files that match the first, a list of patterns.
on_files() {
    local patterns file
    read -r -a patterns <<<"$1"
    shift
    git ls-files -z --cached --others --exclude-standard -- "${patterns[@]}" |
        while IFS= read -r -d '' file; do
            [ ! -e "$file" ] || printf '%s\0' "$file"
        done | xargs -0 --no-run-if-empty "$@"
}

use_node() {
    scripts/packages.sh install node || return
    if ! node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)'; then
        say "The TypeScript checks need Node.js 20.19 or later, and this is $(node --version)."
        return 1
    fi
    install_node_modules
}

# The sanitizer build knows how the unit tests are compiled too, and has the generated headers.
tidy() {
    local log headers
    log=$(make --no-print-directory sanitized 2>&1) || { say "$log" && return 1; }
    headers=$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')
    clang-tidy --quiet src/capture/events/sample.bpf.c -- -target bpf -ffreestanding -Isrc \
        "-DFOR_$(uname -m)" -idirafter "/usr/include/$(cc -print-multiarch)" || return
    on_files '*.c :!*.bpf.c' -n 1 -P "$(nproc)" clang-tidy --quiet -p build/sanitized \
        "--extra-arg-before=-isystem$headers" 2>&1 | sed '/ warnings\? generated\.$/d'
}

check() {
    case $1 in
    includes) python3 scripts/check_includes.py src ;;
    clang-format) on_files '*.c *.h' clang-format --dry-run --Werror ;;
    clang-tidy) tidy ;;
    ruff) ruff check --quiet --output-format=concise ;;
    ruff-format) ruff format --quiet --diff ;;
    mypy) on_files '*.py :!tests' mypy ;;
    shellcheck) on_files '*.sh .ci/run' shellcheck --external-sources ;;
    eslint) use_node && node_modules/.bin/eslint --max-warnings 0 ;;
    tsc) use_node && node_modules/.bin/tsc --project tsconfig.json ;;
    format)
        on_files '*.c *.h' clang-format -i && ruff check --quiet --select I --fix &&
            ruff format --quiet
        ;;
    *) fail "there is no check \"$1\"; give any of ${all_checks[*]}" ;;
    esac
}

scripts/packages.sh install lint
scripts/venv.sh scripts/lint-requirements.txt build/venv-lint
tools=$PWD/build/venv-lint/bin

[ $# -gt 0 ] || set -- "${all_checks[@]}"
failed=()
for name in "$@"; do
    say "== $name"
    PATH=$tools:$PATH check "$name" || failed+=("$name")
done
[ ${#failed[@]} -eq 0 ] || fail "Failed: ${failed[*]}"
