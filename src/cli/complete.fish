
function __gstop_ports
    set -l any
    __fish_contains_opt -s a any name; and set any --any
    gstop --list $any 2>/dev/null | string replace --regex --filter '^(\d+)(?: +\S+){5} +(.+?)  .*' '$1\t$2'
end
complete -c gstop -f -a '(__gstop_ports)'

# With nothing typed, the names of the services on a port; else of all that start with the word.
function __gstop_names
    set -l word (commandline --current-token | string replace --regex -- '^--name=' '')
    if string match --quiet -- '*/*' $word
        __fish_complete_path $word
        return
    end
    set -l filter --any
    test -n "$word"; and set filter "--name=$word*"
    gstop --list $filter 2>/dev/null | string replace --regex --filter '^[\d-]+(?: +\S+){5} +(?:\S+ )?([^? ].*?)  .*' '$1'
end
complete -c gstop -l name -x -a '(__gstop_names)'
