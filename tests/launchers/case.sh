#!/bin/bash
# Runs one case in the working folder: starts $START under $SH, holds a request open, and stops it by $PICK.
await() { for _ in {1..3000}; do "$@" && return; sleep 0.02; done; return 1; }
others() { ps -e -o pid=,stat=,args= > table; awk -v own=$$ '$1 != 1 && $1 != own && $2 !~ /Z/ && $3 != "ps"' table > left; }

$SH -c "$START & echo \$! > pid" >> log 2>&1 < /dev/null
await test -e ready || exit
if [[ $APP == *port* ]]; then
    exec 3<> /dev/tcp/127.0.0.1/8080
    echo request >&3
    await test -e began || exit
fi

date +%s%3N > asked
eval "gstop --json --timeout 30 $PICK" > report 3>&-
status=$?
cp log log-at-exit
[[ $APP != *port* ]] || timeout 1 cat <&3 > answer
# A loop may have just started a short sleep.
for _ in {1..50}; do others; [ -s left ] || break; sleep 0.02; done
exit $status
