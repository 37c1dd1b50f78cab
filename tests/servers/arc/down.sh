#!/bin/bash
# Stop both arched daemons by pid file. Data stays in the work dir.
D=${GRIDHARVEST_SERVERS:-/srv/gridharvest-servers}/arc
running() { grep -qs arched "/proc/$1/cmdline"; }
rc=0
for name in arex-ws arex; do
  f=$D/run/$name.pid; [ -s "$f" ] || continue
  pid=$(cat "$f")
  running "$pid" && kill "$pid"
  for _ in $(seq 300); do running "$pid" || break; sleep 0.2; done
  if running "$pid"; then echo "$name ($pid) did not stop" >&2; rc=1; else rm -f "$f"; fi
done
exit $rc
