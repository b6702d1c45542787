
_gstop_ports() {
    local word="${COMP_WORDS[COMP_CWORD]}" previous="${COMP_WORDS[COMP_CWORD-1]}" any='' port rest
    case "$previous" in
        VALUE_FLAGS|=) _gstop "$@"; return ;;
    esac
    if [[ $word == -* ]]; then _gstop "$@"; return; fi
    if [[ " ${COMP_WORDS[*]} " =~ \ (--any|-[a-z]*a[a-z]*)\  ]]; then any=--any; fi
    compopt +o default +o bashdefault 2>/dev/null
    COMPREPLY=()
    while read -r port rest; do
        if [[ $port == [0-9]* && $port == "$word"* ]]; then COMPREPLY+=("$port"); fi
    done < <(gstop --list $any 2>/dev/null)
}
complete -F _gstop_ports -o bashdefault -o default gstop
