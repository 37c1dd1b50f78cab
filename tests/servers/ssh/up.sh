#!/bin/bash
# Start an sshd on 127.0.0.1:12222 that takes one key of its own, for root. Debian 12, root.
set -euo pipefail
D=${GRIDHARVEST_SERVERS:-/srv/gridharvest-servers}/ssh
. "$(dirname "$0")/../packages.sh"
install_packages openssh-server openssh-client

mkdir -p "$D" /run/sshd; cd "$D"
for key in host_key client_key; do [ -s $key ] || ssh-keygen -q -t ed25519 -N '' -f $key; done
echo "[127.0.0.1]:12222 $(cat host_key.pub)" >known_hosts
cat >sshd_config <<CONF
ListenAddress 127.0.0.1:12222
HostKey $D/host_key
PidFile $D/sshd.pid
AuthorizedKeysFile $D/client_key.pub
AuthenticationMethods publickey
AllowUsers root
DisableForwarding yes
StrictModes no
UsePAM yes
CONF
[ -s sshd.pid ] && grep -qs sshd "/proc/$(cat sshd.pid)/cmdline" || /usr/sbin/sshd -f "$D/sshd_config" -E "$D/sshd.log"
for _ in $(seq 100); do
  ssh -F none -o BatchMode=yes -o UserKnownHostsFile=known_hosts -i client_key -p 12222 root@127.0.0.1 true 2>/dev/null &&
    { echo "sshd is ready"; exit; }
  sleep 0.3
done
echo "timed out (see $D/sshd.log)" >&2; exit 1
