_gstop() {
    local i cur prev opts cmd
    COMPREPLY=()
    if [[ "${BASH_VERSINFO[0]}" -ge 4 ]]; then
        cur="$2"
    else
        cur="${COMP_WORDS[COMP_CWORD]}"
    fi
    prev="$3"
    cmd=""
    opts=""

    for i in "${COMP_WORDS[@]:0:COMP_CWORD}"
    do
        case "${cmd},${i}" in
            ",$1")
                cmd="gstop"
                ;;
            *)
                ;;
        esac
    done

    case "${cmd}" in
        gstop)
            opts="-t -s -n -a -l -q -v -h -V --name --dir --pid --pidfile --timeout --interval --signal --no-kill --fail-on-kill --if-running --dry-run --any --tree --ignore-supervisor --settle --dump --list --json --quiet --verbose --generate --help --version"
            if [[ ${cur} == -* || ${COMP_CWORD} -eq 1 ]] ; then
                COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
                return 0
            fi
            case "${prev}" in
                --name)
                    COMPREPLY=("${cur}")
                    if [[ "${BASH_VERSINFO[0]}" -ge 4 ]]; then
                        compopt -o nospace
                    fi
                    return 0
                    ;;
                --dir)
                    COMPREPLY=()
                    if [[ "${BASH_VERSINFO[0]}" -ge 4 ]]; then
                        compopt -o plusdirs
                    fi
                    return 0
                    ;;
                --pid)
                    COMPREPLY=("${cur}")
                    if [[ "${BASH_VERSINFO[0]}" -ge 4 ]]; then
                        compopt -o nospace
                    fi
                    return 0
                    ;;
                --pidfile)
                    local oldifs
                    if [ -n "${IFS+x}" ]; then
                        oldifs="$IFS"
                    fi
                    IFS=$'\n'
                    COMPREPLY=($(compgen -f "${cur}"))
                    if [ -n "${oldifs+x}" ]; then
                        IFS="$oldifs"
                    fi
                    if [[ "${BASH_VERSINFO[0]}" -ge 4 ]]; then
                        compopt -o filenames
                    fi
                    return 0
                    ;;
                --timeout)
                    COMPREPLY=("${cur}")
                    if [[ "${BASH_VERSINFO[0]}" -ge 4 ]]; then
                        compopt -o nospace
                    fi
                    return 0
                    ;;
                -t)
                    COMPREPLY=("${cur}")
                    if [[ "${BASH_VERSINFO[0]}" -ge 4 ]]; then
                        compopt -o nospace
                    fi
                    return 0
                    ;;
                --interval)
                    COMPREPLY=("${cur}")
                    if [[ "${BASH_VERSINFO[0]}" -ge 4 ]]; then
                        compopt -o nospace
                    fi
                    return 0
                    ;;
                --signal)
                    COMPREPLY=("${cur}")
                    if [[ "${BASH_VERSINFO[0]}" -ge 4 ]]; then
                        compopt -o nospace
                    fi
                    return 0
                    ;;
                -s)
                    COMPREPLY=("${cur}")
                    if [[ "${BASH_VERSINFO[0]}" -ge 4 ]]; then
                        compopt -o nospace
                    fi
                    return 0
                    ;;
                --settle)
                    COMPREPLY=("${cur}")
                    if [[ "${BASH_VERSINFO[0]}" -ge 4 ]]; then
                        compopt -o nospace
                    fi
                    return 0
                    ;;
                --dump)
                    COMPREPLY=()
                    if [[ "${BASH_VERSINFO[0]}" -ge 4 ]]; then
                        compopt -o plusdirs
                    fi
                    return 0
                    ;;
                --generate)
                    COMPREPLY=($(compgen -W "man bash zsh fish" -- "${cur}"))
                    return 0
                    ;;
                *)
                    COMPREPLY=()
                    ;;
            esac
            COMPREPLY=( $(compgen -W "${opts}" -- "${cur}") )
            return 0
            ;;
    esac
}

if [[ "${BASH_VERSINFO[0]}" -eq 4 && "${BASH_VERSINFO[1]}" -ge 4 || "${BASH_VERSINFO[0]}" -gt 4 ]]; then
    complete -F _gstop -o nosort -o bashdefault -o default gstop
else
    complete -F _gstop -o bashdefault -o default gstop
fi

# With nothing typed, the names of the services on a port; else of all that start with the word.
_gstop_names() {
    local filter=--any port name
    if [[ -n $1 ]]; then filter="--name=$1*"; fi
    while read -r port _ _ _ _ _ name; do
        name=${name%%  *}
        name=${name#* }
        # Another process chose this text, and bash would put it on the line unquoted.
        if [[ $port != PORT && $name == "$1"* && $name =~ ^[[:alnum:]._+-]+$ ]]; then COMPREPLY+=("$name"); fi
    done < <(gstop --list "$filter" 2>/dev/null)
}

_gstop_ports() {
    local any='' port
    if [[ " ${COMP_WORDS[*]} " =~ \ (--any|--name|-[a-z]*a[a-z]*)\  ]]; then any=--any; fi
    while read -r port _; do
        if [[ $port == [0-9]* && $port == "$1"* ]]; then COMPREPLY+=("$port"); fi
    done < <(gstop --list $any 2>/dev/null)
}

_gstop_live() {
    local word="${COMP_WORDS[COMP_CWORD]}" previous="${COMP_WORDS[COMP_CWORD-1]}" source=_gstop_ports
    if [[ $word == = ]]; then word=''; fi
    if [[ $previous == = ]]; then previous="${COMP_WORDS[COMP_CWORD-2]}"; fi
    if [[ $previous == --name && $word == */* ]]; then
        COMPREPLY=()
        return
    elif [[ $previous == --name ]]; then
        source=_gstop_names
    elif [[ $word == -* || $previous =~ ^(--name|--dir|--pid|--pidfile|-t|--timeout|--interval|-s|--signal|--settle|--dump|--generate)$ ]]; then
        _gstop "$@"
        return
    fi
    compopt +o default +o bashdefault 2>/dev/null
    COMPREPLY=()
    "$source" "$word"
}
complete -F _gstop_live -o bashdefault -o default gstop
