#!/bin/bash
# Checks that each of the given files includes only its own part and the parts below it.
#
# A file of a task counts as the part that it is linked into, and may include its own task's headers of those
# parts. Outside tasks/, only the tables may include a task's header: PART/tasks.c its task.h, and base/tasks.h
# its settings.h. The supervisor's parts may not include each other in a circle.
set -euo pipefail

declare -A may_include=(
    [base]="base"
    [ipc]="base ipc"
    [storage]="base storage"
    [launch]="base ipc storage launch"
    [loader]="base ipc storage loader"
    [trainer]="base ipc trainer"
    [logger]="base ipc logger"
    [checkpointer]="base ipc storage checkpointer"
)
folders="${!may_include[*]} tasks tests bench scripts"

# Sets `task` and `part` to those that a path belongs to. `task` is empty outside tasks/.
place() {
    local below
    IFS=/ read -r part task below _ <<<"$1"
    case $part/$below in
    tasks/launch | tasks/loader | tasks/trainer) part=$below ;;
    tasks/batch.[ch]) part=ipc ;;
    tasks/*) part=base ;;
    *) task= ;;
    esac
}

# Prints the rule, if any, that keeps a file from including a header of the project.
objection() {
    local file=$1 header=$2 task part
    place "$file"
    local own_task=$task own_part=$part allowed=${may_include[$part]:-}
    place "$header"
    if [[ -z $allowed ]]; then
        return
    elif [[ " $allowed " != *" $part "* || $header == *..* ]]; then
        echo "code of $own_part/ may include only from: $allowed"
    elif [[ -z $task || $task == "$own_task" ]]; then
        return
    elif [[ -n $own_task ]]; then
        echo "a task may not include another; move what they share out of tasks/"
    elif [[ $file:${header#tasks/*/} != @("$own_part/tasks.c:task.h"|base/tasks.h:settings.h) ]]; then
        echo "only a table of tasks may include from tasks/, and only what it lists"
    fi
}

status=0
while IFS=: read -r file line text; do
    [[ $text =~ ([\"<])([^\">]*) ]]
    header=${BASH_REMATCH[2]}
    # Quotes are for the project's headers, named from the root; brackets must not hide one.
    [[ ${BASH_REMATCH[1]} == \" || " $folders " == *" ${header%%/*} "* ]] || continue
    rule=$(objection "$file" "$header")
    if [[ -n $rule ]]; then
        echo "$file:$line: $rule (found $header)" >&2
        status=1
    fi
done < <(grep -HnE '^\s*#\s*include\s*["<]' /dev/null "$@")

# A part is a header and the file of the same name. tsort names those that form a circle.
uses=$(grep -HE '^#include "launch/supervisor/' /dev/null "$@" || true)
sed -nE 's|^launch/supervisor/(\w+)\.[ch]:.*/(\w+)\.h"|\1 \2|p' <<<"$uses" | tsort >/dev/null || status=1
exit $status
