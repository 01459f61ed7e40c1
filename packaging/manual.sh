#!/bin/bash
# Prints the manual page: manual.sh LAUNCH
set -euo pipefail
here=$(dirname "$0")
# shellcheck source=packaging/help.sh
. "$here/help.sh"

# shellcheck disable=SC2016 # the backquotes are text
as_roff() {
    sed -e '/^$/d' -e 's/\\/\\e/g' -e 's/--/\\-\\-/g' -e 's/`\([^`]*\)`/\\fB\1\\fR/g' -e "s/^[.']/\\\\\&&/"
}

print_command() {
    local name value help
    printf '.SS launch %s %s\n' "$1" "$(operands "$1")"
    description "$1" | as_roff
    options "$1" | while read -r name value help; do
        [[ $value == \[* ]] || value=" ${value#-}"
        printf '.TP\n.BI %s "%s"\n' "${name//-/\\-}" "$value"
        as_roff <<<"$help"
    done
}

printf '.TH LAUNCH 1 "" "%s" "Millrace manual"\n' "$("$launch" --version)"
sed '/^@COMMANDS@$/,$d' "$here/launch.1.in"
for command in $(commands); do
    print_command "$command"
done
sed '1,/^@COMMANDS@$/d' "$here/launch.1.in"
