_gstop_ports() {
    local -a services
    local port pid user uptime memory listens name any=''
    (( ${+opt_args[-a]} + ${+opt_args[--any]} + ${+opt_args[--name]} )) && any=--any
    gstop --list $any 2>/dev/null | while read -r port pid user uptime memory listens name; do
        [[ $port == <-> ]] && services+=("$port:${name%%  *}")
    done
    _describe port services
}

# With nothing typed, the names of the services on a port; else of all that start with the word.
_gstop_names() {
    local -a names
    local port pid user uptime memory listens name filter=--any
    [[ $PREFIX == */* ]] && { _files; return; }
    [[ -n $PREFIX ]] && filter="--name=$PREFIX*"
    gstop --list $filter 2>/dev/null | while read -r port pid user uptime memory listens name; do
        [[ $port != PORT && $name != '?'* ]] && names+=("${${name%%  *}#* }")
    done
    compadd -a names
}
