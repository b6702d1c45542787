
function __gstop_ports
    set -l any
    __fish_contains_opt -s a any; and set any --any
    gstop --list $any 2>/dev/null | string replace --regex --filter '^(\d+)(?: +\S+){5} +' '$1\t'
end
complete -c gstop -f -a '(__gstop_ports)'
