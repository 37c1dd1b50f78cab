#!/bin/bash
# Stop the sshd that up.sh started, by its pid file.
f=${GRIDHARVEST_SERVERS:-/srv/gridharvest-servers}/ssh/sshd.pid
[ -s "$f" ] && grep -qs sshd "/proc/$(cat "$f")/cmdline" && kill "$(cat "$f")"
rm -f "$f"
