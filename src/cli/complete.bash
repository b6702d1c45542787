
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
    elif [[ $word == -* || $previous =~ ^(VALUE_FLAGS)$ ]]; then
        _gstop "$@"
        return
    fi
    compopt +o default +o bashdefault 2>/dev/null
    COMPREPLY=()
    "$source" "$word"
}
complete -F _gstop_live -o bashdefault -o default gstop
