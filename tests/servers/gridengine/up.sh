#!/bin/bash
# Start a one-host Grid Engine cell with 8 slots. Debian 12, root.
set -euo pipefail
D=${GRIDHARVEST_SERVERS:-/srv/gridharvest-servers}/gridengine

. "$(dirname "$0")/../packages.sh"
echo 'gridengine-common shared/gridengineconfig boolean false' | debconf-set-selections
install_packages gridengine-master gridengine-exec gridengine-client iproute2
for u in alice bob; do id $u &>/dev/null || useradd -M -s /bin/bash $u; done
mkdir -p "$D"/{bin,jobs,root/default/common,spool/{db,qmaster,execd}}; chmod 1777 "$D/jobs"; cd "$D"

alive() { [ -s "$2" ] && grep -qs "$1" "/proc/$(cat "$2")/cmdline"; }
wait_for() { for _ in $(seq 400); do eval "$1" &>/dev/null && return; sleep 0.3; done; echo "timed out: $1 (see $D/spool)" >&2; exit 1; }
cat >env.sh <<SH
export SGE_ROOT=$D/root SGE_CELL=default SGE_QMASTER_PORT=16444 SGE_EXECD_PORT=16445 PATH=$D/bin:\$PATH
SH
. ./env.sh

if [ ! -e root/default/common/act_qmaster ]; then
  for d in bin lib util utilbin; do ln -sfn /var/lib/gridengine/$d root/$d; done
  sed -e "s|/var/spool/gridengine/spooldb|$D/spool/db|; s|/var/spool/gridengine|$D/spool|; s|^admin_user.*|admin_user none|" \
    /usr/share/gridengine/default-bootstrap >root/default/common/bootstrap
  sed -e "s|/var/spool/gridengine|$D/spool|; s|^mailer.*|mailer /bin/true|; s|flush_time=00:00:15|flush_time=00:00:01|" \
      -e 's|^load_report_time.*|load_report_time 00:00:02|' /usr/share/gridengine/default-configuration >global.conf
  { /usr/lib/gridengine/spoolinit berkeleydb libspoolb "$D/spool/db" init
    /usr/lib/gridengine/spooldefaults configuration global.conf
    /usr/lib/gridengine/spooldefaults complexes /usr/share/gridengine/util/resources/centry
    /usr/lib/gridengine/spooldefaults usersets /usr/share/gridengine/util/resources/usersets
    /usr/lib/gridengine/spooldefaults managers root; } >init.log 2>&1
  echo node1 >root/default/common/act_qmaster
fi

# The daemons have no bind-address option, so the cell gets its own network namespace holding only
# a loopback interface, plus its own host name and hosts file. bin/in-cell joins it.
printf '127.0.0.1 node1 localhost\n' >hosts
alive sge_qmaster spool/qmaster/qmaster.pid || unshare --net --uts --mount sh -ec \
  'ip link set lo up; hostname node1; mount --bind hosts /etc/hosts; exec /usr/lib/gridengine/sge_qmaster' </dev/null
wait_for 'alive sge_qmaster spool/qmaster/qmaster.pid'
cat >bin/in-cell <<SH
#!/bin/sh
pid=\$(cat "$D/spool/qmaster/qmaster.pid" 2>/dev/null) && grep -qs sge_qmaster "/proc/\$pid/cmdline" || { echo "the cell is not running" >&2; exit 1; }
exec nsenter -t "\$pid" --net --uts --mount --wd="$D/jobs" env PATH=/usr/lib/gridengine:/usr/sbin:/usr/bin "\$@"
SH
chmod +x bin/in-cell
wait_for 'in-cell qconf -sh'

if ! in-cell qconf -sq all.q &>/dev/null; then {
  in-cell qconf -as node1
  in-cell qconf -ssconf | sed 's/^schedule_interval.*/schedule_interval 0:0:1/; s/^job_load_adjustments.*/job_load_adjustments NONE/' >sched.conf
  in-cell qconf -Msconf "$D/sched.conf"
  printf '%s\n' 'pe_name smp' 'slots 8' 'user_lists NONE' 'xuser_lists NONE' 'start_proc_args NONE' 'stop_proc_args NONE' \
    'allocation_rule $pe_slots' 'control_slaves FALSE' 'job_is_first_task TRUE' 'urgency_slots min' \
    'accounting_summary FALSE' 'qsort_args NONE' >pe.conf
  in-cell qconf -Ap "$D/pe.conf"
  in-cell qconf -sq | sed 's/^qname.*/qname all.q/; s/^hostlist.*/hostlist node1/; s/^slots.*/slots 8/; s/^pe_list.*/pe_list smp/
    s/^load_thresholds.*/load_thresholds NONE/; s|^shell  .*|shell /bin/sh|; s/^rerun.*/rerun TRUE/' >queue.conf
  in-cell qconf -Aq "$D/queue.conf"
} >>init.log 2>&1; fi
# Tight integration: each task started with `qrsh -inherit` has its own accounting line.
if ! in-cell qconf -sp tight &>/dev/null; then {
  sed 's/smp/tight/; s/^control_slaves.*/control_slaves TRUE/; s/^job_is_first_task.*/job_is_first_task FALSE/' pe.conf >tight.conf
  in-cell qconf -Ap "$D/tight.conf"
  in-cell qconf -aattr queue pe_list tight all.q
} >>init.log 2>&1; fi
alive sge_execd spool/execd/node1/execd.pid || in-cell sge_execd </dev/null
wait_for 'in-cell qstat -f | awk "/^all.q/ && NF == 5 && \$4 != \"-NA-\" {ok=1} END {exit !ok}"'
echo "Grid Engine is ready: . $D/env.sh"
