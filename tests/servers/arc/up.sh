#!/bin/bash
# Start an ARC CE with the fork back end at https://localhost:18443/arex. Debian 12, root.
set -euo pipefail
D=${GRIDHARVEST_SERVERS:-/srv/gridharvest-servers}/arc

. "$(dirname "$0")/../packages.sh"
install_packages nordugrid-arc-arex nordugrid-arc-client nordugrid-arc-arcctl nordugrid-arc-plugins-arcrest sqlite3 time
id alice &>/dev/null || useradd -M -s /bin/bash alice
mkdir -p "$D"/{ca,certs,run,log,tmp,control,jobdirs,client}; chmod 1777 "$D/tmp"; cd "$D"

# There is no [arex/jura] block, so no accounting record is published anywhere.
cat >arc.conf <<CONF
[common]
hostname = localhost
x509_host_key = $D/certs/host-localhost-key.pem
x509_host_cert = $D/certs/host-localhost-cert.pem
x509_cert_dir = $D/ca
[authgroup:testers]
file = $D/certs/allowed-subjects
[mapping]
map_to_user = testers alice:alice
[lrms]
lrms = fork
[arex]
controldir = $D/control
sessiondir = $D/jobdirs
tmpdir = $D/tmp
logfile = $D/log/arex.log
joblog = $D/log/arex-jobs.log
helperlog = $D/log/helper.log
pidfile = $D/run/arex.pid
wakeupperiod = 2
[arex/ws]
wsurl = https://localhost:18443/arex
logfile = $D/log/ws.log
pidfile = $D/run/arex-ws.pid
[arex/ws/jobs]
allowaccess = testers
[infosys]
logfile = $D/log/infoprovider.log
[infosys/glue2]
[infosys/cluster]
[queue:fork]
CONF
cat >env.sh <<SH
export ARC_CONFIG=$D/arc.conf ARC_CE=https://localhost:18443/arex X509_CERT_DIR=$D/ca
export X509_USER_CERT=$D/certs/client-alice-cert.pem X509_USER_KEY=$D/certs/client-alice-key.pem X509_USER_PROXY=$D/client/proxy.pem
SH
. ./env.sh

if ! openssl x509 -checkend 86400 -in "$X509_USER_CERT" &>/dev/null; then (
  cd certs; rm -f ./*.pem
  arcctl -c "$ARC_CONFIG" test-ca init -f
  arcctl -c "$ARC_CONFIG" test-ca hostcert -n localhost -f
  arcctl -c "$ARC_CONFIG" test-ca usercert -n alice --no-auth
  echo "\"$(openssl x509 -noout -subject -nameopt compat -in "$X509_USER_CERT" | cut -d= -f2-)\"" >allowed-subjects
) >log/test-ca.log 2>&1; fi

# Without this file ARC leaves a detached openssl searching for 4096-bit parameters for many minutes.
[ -s control/dhparam.pem ] || openssl genpkey -genparam -algorithm DH -pkeyopt group:ffdhe4096 -out control/dhparam.pem

# A-REX writes some times in its local zone, which a server in UTC would hide.
zone=IST-5:30

# The packaged start scripts listen on every interface, and their configuration check asks a public
# time server when ntpdate is installed. Copies with those two points changed are run instead.
for s in arex arex-ws; do
  sed -e 's|<tcp:Listen>|&<tcp:Interface>127.0.0.1</tcp:Interface><tcp:Version>4</tcp:Version>|' \
      -e "s|CHECK_CMD=.*|CHECK_CMD=$D/run/config-check|" /usr/share/arc/arc-$s-start >run/$s-start
  sed '/^timecheck(/d' /usr/lib/arc/arc-config-check >run/config-check; chmod +x run/config-check
  [ -s run/$s.pid ] && grep -qs arched "/proc/$(cat run/$s.pid)/cmdline" ||
    TZ=$zone TMPDIR=$D/tmp unshare --uts sh -c 'hostname localhost && exec bash "$0"' "$D/run/$s-start" </dev/null
done
arcproxy >log/arcproxy.log 2>&1
for _ in $(seq 240); do
  if HOME=$D/client arcinfo -c "$ARC_CE" -S org.nordugrid.arcrest 2>/dev/null | grep -q 'Computing service'; then echo "ARC is ready: . $D/env.sh"; exit; fi
  sleep 0.5
done
echo "timed out (see $D/log)" >&2; exit 1
