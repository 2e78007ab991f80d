#!/bin/bash
# Profiles the example and says where the report is.
# shellcheck source=scripts/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"

folder=build/demo
rm -rf "$folder"
command=(build/sidelight run -o "$folder" -- python3 examples/index_library.py)
say $'\n'"\$ ${command[*]}"
"${command[@]}"

[ -s "$folder/report.html" ] || fail "The example ran, but left no report in $folder."
echo
echo "The report is $PWD/$folder/report.html; open it in a browser."
echo "For the same as text, run: build/sidelight report $folder"
