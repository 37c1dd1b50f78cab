#!/bin/bash
# Stop what up.sh started. Data stays in the work dir.
. "$(dirname "$0")/inside.sh"
[ ! -e "$D/root/opt/slurm/down.sh" ] || inside bash /opt/slurm/down.sh
