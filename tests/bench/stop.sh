#!/bin/sh
# The baseline: the kind of stop script that sits beside a Spring Boot jar.
# shellcheck disable=SC2009,SC2086
find_service() { ps -eo pid,args | grep -- "--server.port=$1" | grep -v grep | awk '{print $1}'; }

pids=$(find_service "$1")
[ -n "$pids" ] || exit 1
kill $pids
waited=0
while [ -n "$(find_service "$1")" ] && [ "$waited" -lt 90 ]; do
    sleep 1
    waited=$((waited + 1))
done
[ "$waited" -lt 90 ] || kill -9 $pids
