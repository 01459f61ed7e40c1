#!/bin/bash
# Checks that each of the given files includes only its own part and the parts below it.
set -euo pipefail

declare -A may_include=(
    [base]="base"
    [ipc]="base ipc"
    [launch]="base ipc launch"
    [loader]="base ipc loader"
    [trainer]="base ipc trainer"
    [logger]="base ipc logger"
    [checkpointer]="base ipc checkpointer"
)
parts="${!may_include[*]} tests bench scripts"

status=0
while IFS=: read -r file line text; do
    allowed=${may_include[${file%%/*}]:-}
    header=$(tr -d ' ' <<<"${text#*include}")
    part=${header:1}
    part=${part%%/*}
    [[ -z $allowed || " $allowed " == *" $part "* ]] && continue
    # Quotes are for the project's headers, named from the root; brackets must not hide one.
    if [[ $header == \"* || " $parts " == *" $part "* ]]; then
        echo "$file:$line: ${file%%/*}/ may include only from: $allowed (found $header)" >&2
        status=1
    fi
done < <(grep -HnE '^\s*#\s*include\s*["<]' /dev/null "$@")
exit $status
