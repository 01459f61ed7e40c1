# shellcheck shell=bash
# Takes the help of the program $launch apart, so that the manual and the completion follow its table of commands.

launch=${1:?name the launch program}

commands() {
    "$launch" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\).*/\1/p'
}

# operands COMMAND: such as "RUN INPUT...".
operands() {
    "$launch" "$1" --help | sed -n "1s/^Usage: launch $1 *//; 1s/ *\[OPTION\]\.\.\.//; 1p"
}

# description COMMAND
description() {
    "$launch" "$1" --help | sed -n '3,/^Options:/{/^Options:/!p}'
}

# options COMMAND: a line for each but --help, with its name, its value (or -) and what it does.
options() {
    "$launch" "$1" --help | sed -nE '/^  --help/d; s/^  (--[a-z-]+)  +/\1 - /p; t; s/^  (--[a-z-]+)(\[=[^ ]+) +/\1 \2 /p; t; s/^  (--[a-z-]+ [^ ]+) +/\1 /p'
}
