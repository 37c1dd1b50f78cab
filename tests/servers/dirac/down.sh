#!/usr/bin/env bash
# Stop what up.sh started. The data stays.
W=${GRIDHARVEST_SERVERS:-/srv/gridharvest-servers}/dirac
. "$(dirname "$0")/../processes.sh"
rm -f "$W/ready.json"
stop https dips cs-https cs-dips db
