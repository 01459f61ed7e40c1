# shellcheck shell=bash disable=SC2154 # completion.sh puts the tables above this
# Completion of `launch`. Where nothing is offered, bash offers file names.

# _launch_offer WORDS TYPED
_launch_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$1" -- "$2")
}

# _launch_value PLACEHOLDER TYPED
_launch_value() {
    case $1 in
    TASK) _launch_offer "${_launch_settings[run.task]}" "$2" ;;
    STAGE) _launch_offer "loader trainer logger checkpointer" "$2" ;;
    *\|*) _launch_offer "$(tr '|' '\n' <<<"$1" | grep '[a-z]')" "$2" ;;
    KEY=VALUE | KEY=A,B)
        if [[ $2 == ?*=* ]]; then
            _launch_offer "${_launch_settings[${2%%=*}]-}" "${2#*=}"
        else
            mapfile -t COMPREPLY < <(compgen -S = -W "${!_launch_settings[*]}" -- "$2")
            compopt -o nospace 2>/dev/null
        fi
        ;;
    esac
}

# _launch_placeholder COMMAND OPTION: prints nothing for a flag.
_launch_placeholder() {
    local option
    for option in ${_launch_options[$1]}; do
        [[ $option != "$2"=* ]] || echo "${option#*=}"
    done
}

_launch() {
    COMPREPLY=()
    # Bash has cut the words at each = and :.
    local words=() word joined=
    for word in "${COMP_WORDS[@]:1:COMP_CWORD}"; do
        if [[ ${#words[@]} != 0 && ($word == [=:] || $joined) ]]; then words[-1]+=$word; else words+=("$word"); fi
        [[ $word == [=:] ]] && joined=yes || joined=
    done
    local typed=${words[-1]} command=train place=0 wanted='' operands
    unset 'words[-1]'
    if [[ ${#words[@]} == 0 && $typed != -* ]]; then
        compopt -o filenames 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -W "${!_launch_operands[*]}" -- "$typed"
            compgen -d -- "$typed"
            compgen -f -X '!*.toml' -- "$typed")
        return
    fi
    if [[ ${words[0]-} && ${_launch_options[${words[0]}]-} ]]; then
        command=${words[0]}
        unset 'words[0]'
    fi
    for word in "${words[@]}"; do
        [[ $wanted || $word == -* ]] || place=$((place + 1))
        wanted=$(_launch_placeholder "$command" "$word")
        [[ $wanted != \[* ]] || wanted= # a value that may be left out can only follow =
    done
    read -ra operands <<<"${_launch_operands[$command]}"

    if [[ $wanted ]]; then
        _launch_value "$wanted" "$typed"
    elif [[ $typed == --*=* ]]; then
        _launch_value "$(_launch_placeholder "$command" "${typed%%=*}")" "${typed#*=}"
    elif [[ $typed == -* ]]; then
        _launch_offer "$(tr ' ' '\n' <<<"${_launch_options[$command]}" | cut -d = -f 1)" "$typed"
    else
        _launch_value "${operands[place]-}" "$typed"
    fi
}

complete -o default -F _launch launch
