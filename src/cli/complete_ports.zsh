_gstop_ports() {
    local -a services
    local port pid user uptime listens reach name any=''
    (( ${+opt_args[-a]} + ${+opt_args[--any]} )) && any=--any
    gstop --list $any 2>/dev/null | while read -r port pid user uptime listens reach name; do
        [[ $port == <-> ]] && services+=("$port:$name")
    done
    _describe port services
}
