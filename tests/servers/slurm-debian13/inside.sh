# Source this for `inside`, which runs a command in Debian 13's root folder.
D=${GRIDHARVEST_SERVERS:-/srv/gridharvest-servers}/slurm-debian13
SCRIPTS=$(dirname "${BASH_SOURCE[0]}")/..

# The mounts are private, and go with the last process that uses them.
inside() {
  GRIDHARVEST_SERVERS=/srv unshare --mount sh -ec '
    for folder in proc sys dev; do mount --rbind /$folder "$0/$folder"; done
    exec chroot "$0" "$@"' "$D/root" "$@"
}
