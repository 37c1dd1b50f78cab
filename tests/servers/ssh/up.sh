#!/bin/bash
# Start an sshd on 127.0.0.1:12222 that takes one key of its own, for root. Debian 12, root.
set -euo pipefail
D=${GRIDHARVEST_SERVERS:-/srv/gridharvest-servers}/ssh

if [ ! -x /usr/sbin/sshd ] || ! command -v ssh >/dev/null; then
  # Keep the package from starting a daemon on every interface.
  mkdir -p /etc/ssh; touch /etc/ssh/sshd_not_to_be_run
  # Unlike an install, an update does not wait for another apt's lock.
  for _ in $(seq 30); do apt-get update -qq && break; sleep 2; done
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=900 install -y -qq --no-install-recommends \
    openssh-server openssh-client >/dev/null
fi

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
