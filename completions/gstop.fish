complete -c gstop -l name -d 'Stop only the program of this name or path' -r -f
complete -c gstop -l dir -d 'With --name, only the programs in this folder or under it' -r -f -a "(__fish_complete_directories)"
complete -c gstop -l pid -d 'Stop this process' -r -f
complete -c gstop -l pidfile -d 'Stop the process whose PID is in this file' -r -F
complete -c gstop -s t -l timeout -d 'Time from the polite signal to SIGKILL [default: 90s]' -r -f
complete -c gstop -l interval -d 'Longest time between two checks [default: 1s]' -r -f
complete -c gstop -s s -l signal -d 'The only signal to send before SIGKILL [default: TERM, or the server\'s own]' -r -f
complete -c gstop -l settle -d 'After the stop, watch this long for the service to come back' -r -f
complete -c gstop -l dump -d 'Save the thread dumps that gstop shows of a slow JVM' -r -f -a "(__fish_complete_directories)"
complete -c gstop -l generate -d 'Print the man page or a completion script' -r -f -a "man\t''
bash\t''
zsh\t''
fish\t''"
complete -c gstop -l no-kill -d 'Never send SIGKILL; exit 3 at the timeout'
complete -c gstop -l fail-on-kill -d 'Exit 4 when SIGKILL was needed'
complete -c gstop -l if-running -d 'Exit 0 when nothing runs and the port is free'
complete -c gstop -s n -l dry-run -d 'Show what would be stopped and spared, and why'
complete -c gstop -s a -l any -d 'Also stop a process on the port that has no --server.port'
complete -c gstop -l tree -d 'Also stop the processes that the service started'
complete -c gstop -l ignore-supervisor -d 'Stop a service although systemd or another supervisor may restart it'
complete -c gstop -s l -l list -d 'List the services, on all ports or the given ones'
complete -c gstop -l json -d 'Print one JSON document on stdout, and nothing else there'
complete -c gstop -s q -l quiet -d 'Print only errors, and warnings of a loss, a restart or a near miss'
complete -c gstop -s v -l verbose -d 'Print every decision with its reason'
complete -c gstop -s h -l help -d 'Print help (see more with \'--help\')'
complete -c gstop -s V -l version -d 'Print version'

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
