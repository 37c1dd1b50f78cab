#!/usr/bin/env bash
# Start DIRAC 8's JobMonitoring and configuration services, over HTTPS and over dips, and its MariaDB on loopback.
# Safe to repeat.
set -euo pipefail
HERE=$(cd "$(dirname "$0")" && pwd)
W=${GRIDHARVEST_SERVERS:-/srv/gridharvest-servers}/dirac
PORT=${DIRAC_BASE_PORT:-28443}
DIPS_PORT=$((PORT + 1)) DB_PORT=$((PORT + 2)) CS_PORT=$((PORT + 3)) CS_DIPS_PORT=$((PORT + 4))
PY=$W/env/bin/python
mkdir -p "$W"/{etc,log,run,pki/certificates}
chmod 700 "$W/pki" "$W/etc" "$W/run"
. "$HERE/../processes.sh"

if [ ! -f "$W/env/.installed" ]; then
    # MySQL's client library 9 cannot do MariaDB's password login.
    [ -x "$PY" ] || micromamba create -y -q -p "$W/env" -c conda-forge python=3.11 pip m2crypto mysqlclient 'mysql-libs<9'
    PIP=("$PY" -m pip install -qq --root-user-action=ignore --no-warn-conflicts)
    "${PIP[@]}" cachetools certifi diraccfg db12 importlib_metadata importlib_resources packaging pexpect \
        prompt-toolkit psutil pyasn1 pyasn1-modules pyparsing python-dateutil pytz requests setuptools \
        sqlalchemy typing_extensions Authlib pyjwt dominate pyyaml python-json-logger stomp.py \
        cryptography 'tornado>=6.4,<7'
    # --no-deps leaves out the data management clients (gfal2, fts3, rucio), which are not used here.
    "${PIP[@]}" --no-deps DIRAC==8.0.86
    touch "$W/env/.installed"
fi

PATH=$PATH:$W/env/bin "$PY" "$HERE/make_certs.py" "$W/pki"
[ -s "$W/etc/db-password" ] || "$PY" -c 'import secrets; print(secrets.token_hex(16))' > "$W/etc/db-password"
DB_PASSWORD=$(cat "$W/etc/db-password")
configure() {  # protocol, port, handler, and a prefix for the file's name
    sed -e "s|@W@|$W|g; s|@DB_PORT@|$DB_PORT|g; s|@DB_PASSWORD@|$DB_PASSWORD|g" \
        -e "s|@PROTOCOL@|$1|g; s|@PORT@|$2|g; s|@HANDLER@|$3|g" "$HERE/dirac.cfg.in" > "$W/etc/${4:-}$1.cfg"
}
configure https "$PORT" TornadoJobMonitoringHandler
configure dips "$DIPS_PORT" JobMonitoringHandler
configure https "$CS_PORT" TornadoConfigurationHandler cs-
configure dips "$CS_DIPS_PORT" ConfigurationHandler cs-

start_database --bind-address=127.0.0.1 --port="$DB_PORT" --skip-name-resolve
if [ ! -f "$W/db/.schema" ]; then
    sql -e "CREATE OR REPLACE USER dirac@'127.0.0.1' IDENTIFIED BY '$DB_PASSWORD'"
    for db in JobDB JobLoggingDB TaskQueueDB; do
        sql -e "CREATE OR REPLACE DATABASE $db; GRANT ALL ON $db.* TO dirac@'127.0.0.1'"
        sql "$db" < "$W/env/lib/python3.11/site-packages/DIRAC/WorkloadManagementSystem/DB/$db.sql"
    done
    touch "$W/db/.schema"
fi

SERVICE=WorkloadManagement/JobMonitoring
export X509_CERT_DIR=$W/pki/certificates
DIRACSYSCONFIG=$W/etc/https.cfg start https "$PY" "$HERE/serve.py" $SERVICE
DIRACSYSCONFIG=$W/etc/dips.cfg start dips "$PY" "$HERE/serve_dips.py" $SERVICE
# A configuration service rewrites the file that it serves, so each has a copy.
CS=Configuration/Server
for protocol in https dips; do
    mkdir -p "$W/cs-$protocol/etc"
    alive "cs-$protocol" || cp "$HERE/served.cfg" "$W/cs-$protocol/etc/Served.cfg"
done
DIRAC_ROOT_PATH=$W/cs-https DIRACSYSCONFIG=$W/etc/cs-https.cfg start cs-https "$PY" "$HERE/serve.py" $CS
DIRAC_ROOT_PATH=$W/cs-dips DIRACSYSCONFIG=$W/etc/cs-dips.cfg start cs-dips "$PY" "$HERE/serve_dips.py" $CS
ask() {
    curl -fsm 10 --noproxy localhost --cacert "$W/pki/ca.pem" --cert "$W/pki/usercert.pem" --key "$W/pki/userkey.pem" "$@"
}
wait_for https ask -d method=getSites "https://localhost:$PORT/$SERVICE"
wait_for cs-https ask -d method=getVersion "https://localhost:$CS_PORT/$CS"
for name in dips cs-dips; do wait_for $name grep -q 'Listening at' "$W/log/$name.log"; done
cat > "$W/ready.json" <<EOF
{"https": "https://localhost:$PORT/$SERVICE", "dips": "dips://localhost:$DIPS_PORT/$SERVICE",
 "cs-https": "https://localhost:$CS_PORT/$CS", "cs-dips": "dips://localhost:$CS_DIPS_PORT/$CS"}
EOF
echo "DIRAC is ready: $(cat "$W/ready.json")"
