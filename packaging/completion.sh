#!/bin/bash
# Prints the completion for bash, which is three tables and then completion.bash: completion.sh LAUNCH
set -euo pipefail
here=$(dirname "$0")
# shellcheck source=packaging/help.sh
. "$here/help.sh"

echo "declare -gA _launch_operands=("
for command in $(commands); do
    echo "    [$command]='$(operands "$command")'"
done

echo ") _launch_options=("
for command in $(commands); do
    echo "    [$command]='$(options "$command" | awk '{ printf "%s%s ", $1, $2 == "-" ? "" : "=" $2 }')--help'"
done

# Each key with the words that it accepts, from the page that is generated from the schema.
echo ") _launch_settings=("
awk -F ' *[|] *' '
    /^## / { section = $0; gsub(/^## |[][`]/, "", section) }
    /^[|] `/ && section !~ /[.]/ {
        words = $3 ~ /true or false/ ? " true false" : ""
        for (i = split($3, parts, "\"") - 1; i > 1; i -= 2)
            if (parts[i] !~ /^[0-9]/)
                words = " " parts[i] words
        gsub(/`/, "", $2)
        printf "    [%s.%s]=\"%s\"\n", section, $2, substr(words, 2)
    }' "$here/../docs/settings.md"
echo ")"
cat "$here/completion.bash"
