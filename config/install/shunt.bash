# shellcheck shell=bash
# Completion for shunt, shuntd and shunt-gen. It reads their --help, so it lists nothing itself.

_shunt() {
    # shellcheck disable=SC2034  # _init_completion sets all four
    local cur prev words cword help choices
    _init_completion || return
    if [[ ${1##*/} == shunt ]] && ((cword > 1)); then
        help=$("$1" "${words[1]}" --help 2>/dev/null)
    else
        help=$("$1" --help 2>/dev/null)
    fi

    if [[ $prev == --?* && $help =~ $'\n'"  $prev "([A-Za-z]+) ]]; then
        case ${BASH_REMATCH[1]} in
        FILE | SOCKET) _filedir ;;
        DIRECTORY) _filedir -d ;;
        esac
        return
    fi
    if [[ $cur != -* && $help == *$'\n  FILE '* ]]; then
        _filedir
        return
    fi
    if [[ $cur != -* && ${1##*/} != shuntd ]] && ((cword == 1)); then
        choices=$(sed -En 's/^  ([a-z]+)  .*/\1/p' <<<"$help")
    else
        choices=$(_parse_help - <<<"$help"$'\n--help' | sort -u)
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$cur")
}

complete -F _shunt shunt shuntd shunt-gen
