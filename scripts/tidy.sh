#!/bin/bash
# Stands in for the compiler in `make lint`: tidy.sh COMPILER FLAGS... -c SOURCE -o OBJECT.
set -euo pipefail

compiler=$1
shift
flags=()
while (($#)); do
    case $1 in
    -c) source=$2 && shift ;;
    -o) object=$2 && shift ;;
    -MMD | -MP | -Werror) ;;
    *) flags+=("$1") ;;
    esac
    shift
done

if ! findings=$(clang-tidy --quiet "$source" -- "${flags[@]}" 2>&1); then
    grep -v ' generated\.$' <<<"$findings" >&2
    exit 1
fi
"$compiler" "${flags[@]}" -MM -MP -MT "$object" -MF "${object%.o}.d" "$source"
touch "$object"
