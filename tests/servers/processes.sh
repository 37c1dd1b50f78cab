# Start and stop a test server's processes by pid file. Source this with W set to the server's folder.
. "$(dirname "${BASH_SOURCE[0]}")/packages.sh"

# The folder's name in the command line guards against a reused pid.
alive() { [ -f "$W/run/$1.pid" ] && grep -qaF "$W/" "/proc/$(cat "$W/run/$1.pid")/cmdline" 2>/dev/null; }

start() {  # name, then the command
    local name=$1; shift
    alive "$name" && return
    setsid "$@" > "$W/log/$name.log" 2>&1 < /dev/null &
    echo $! > "$W/run/$name.pid"
}

wait_for() {  # name, then a command that succeeds once it is ready
    local name=$1 deadline=$((SECONDS + 300)); shift
    while [ $SECONDS -lt $deadline ]; do
        "$@" >/dev/null 2>&1 && return
        sleep 0.5
        alive "$name" || break
    done
    echo "$name did not come up:" >&2; tail -n 30 "$W/log/$name.log" >&2; exit 1
}

stop() {  # names, in order
    local name status=0
    for name in "$@"; do
        alive "$name" && kill "$(cat "$W/run/$name.pid")"
        for _ in $(seq 240); do alive "$name" || break; sleep 0.25; done
        if alive "$name"; then echo "$name is still running" >&2; status=1; else rm -f "$W/run/$name.pid"; fi
    done
    return $status
}

sql() { mariadb --no-defaults --socket="$W/run/db.sock" -u "$(id -un)" "$@"; }

start_database() {  # MariaDB's options for where to listen
    PATH=$PATH:/usr/sbin
    install_packages mariadb-server-core mariadb-client-core curl
    local options=(--no-defaults --datadir="$W/db" --user="$(id -un)")
    [ -d "$W/db/mysql" ] || mariadb-install-db "${options[@]}" --skip-test-db > "$W/log/db-install.log" 2>&1
    start db mariadbd "${options[@]}" --socket="$W/run/db.sock" --innodb-flush-log-at-trx-commit=2 "$@"
    wait_for db sql -e 'SELECT 1'
}
