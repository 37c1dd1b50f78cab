#!/bin/bash
# Start the cluster of ../slurm once more, with Debian 13's Slurm 24.11, in a root folder of its own. Debian 12, root.
# conda-forge's Slurm cannot stand in: it is 22.05, and has no slurmrestd, no JSON and no plugin for a database.
set -euo pipefail
. "$(dirname "$0")/inside.sh"
. "$SCRIPTS/packages.sh"

if [ ! -e "$D/unpacked" ]; then
  install_packages debootstrap debian-archive-keyring
  rm -rf --one-file-system "$D/root"; mkdir -p "$D"
  unshare --mount debootstrap --variant=minbase trixie "$D/root" >"$D/debootstrap.log"
  touch "$D/unpacked"
fi
cp -r "$SCRIPTS"/{slurm,packages.sh} "$D/root/opt/"
cp /etc/hosts "$D/root/etc/"
# With Debian 13's MariaDB client library, slurmdbd stops at its first query ("allowed number of columns (=0)").
install_packages libmariadb3
cp --no-clobber /usr/lib/*-linux-gnu/libmariadb.so.3 "$D/root/usr/local/lib/"
inside ldconfig
inside bash /opt/slurm/up.sh 200 >/dev/null

# What a source's `tools` needs.
mkdir -p "$D/bin"
for tool in sacct sacctmgr scontrol; do
  printf '#!/bin/sh\nexec /usr/sbin/chroot "%s" %s "$@"\n' "$D/root" $tool >"$D/bin/$tool"
  chmod +x "$D/bin/$tool"
done
echo "Debian 13's Slurm is ready in $D/root"
