#!/bin/bash
# Makes LINK a virtual environment that holds REQUIREMENTS. The environment lives in the cache under
# a name made from the list, so clones with the same list share it and none changes another's.
# Usage: venv.sh REQUIREMENTS LINK
# shellcheck source=scripts/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"
requirements=$1 link=$2

digest=$({ python3 -VV && rows "$requirements"; } | sha256sum)
venv=$cache/venvs/${digest:0:16}

lock "venv-${digest:0:16}"
if [ ! -e "$venv/complete" ] || [ ! -x "$venv/bin/python" ]; then
    say "Installing $requirements in $venv"
    python3 -m venv --clear "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$requirements"
    touch "$venv/complete"
fi
mkdir -p "$(dirname "$link")"
ln -sfn "$venv" "$link"
