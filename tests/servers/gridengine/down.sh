#!/bin/bash
# Stop both daemons by pid file. Data stays in the work dir.
D=${GRIDHARVEST_SERVERS:-/srv/gridharvest-servers}/gridengine
running() { grep -qs "sge_$2" "/proc/$1/cmdline"; }
# Delete this cell's jobs first so that none is left behind.
if [ -e "$D/env.sh" ] && . "$D/env.sh" && in-cell qdel -u '*' &>/dev/null; then
  for _ in $(seq 20); do [ -z "$(in-cell qstat -u '*')" ] && break; sleep 0.5; done
fi
rc=0
for f in "$D/spool/execd/node1/execd.pid" "$D/spool/qmaster/qmaster.pid"; do
  [ -s "$f" ] || continue
  pid=$(cat "$f"); name=$(basename "$f" .pid)
  running "$pid" "$name" && kill "$pid"
  for _ in $(seq 300); do running "$pid" "$name" || break; sleep 0.2; done
  if running "$pid" "$name"; then echo "$name ($pid) did not stop" >&2; rc=1; else rm -f "$f"; fi
done
exit $rc
