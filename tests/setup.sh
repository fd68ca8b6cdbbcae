#!/bin/bash
# Installs what the tests need, once, and prints nothing when it is all there.
# Everything but a few Debian packages goes into $SLURMACCT_TEST_CACHE, outside the clone.
set -euo pipefail
CACHE=${SLURMACCT_TEST_CACHE:-/var/cache/slurmacct-tests}
export DEBIAN_FRONTEND=noninteractive
[ "$(id -u)" = 0 ] || { echo "The lab needs root. Without root, run: cargo test" >&2; exit 1; }
mkdir -p "$CACHE"

packages=(binutils debootstrap hyperfine iproute2 mariadb-client openssl python3-venv shellcheck time util-linux)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
  apt-get update -q
  apt-get install -qy --no-install-recommends "${packages[@]}"
fi

once() { # NAME COMMAND...: runs COMMAND with the folder to fill, unless that has succeeded before
  local folder=$CACHE/$1 log=$CACHE/$1.log; shift
  [ ! -e "$folder/.complete" ] || return 0
  echo "installing $folder"
  rm -rf --one-file-system "$folder"
  "$@" "$folder" >"$log" 2>&1 || { tail -n 30 "$log" >&2; return 1; }
  touch "$folder/.complete"
}

slurm_tree() { # SUITE FOLDER
  # An older debootstrap lacks scripts for newer suites; sid's serves them all.
  debootstrap --variant=minbase "$1" "$2" "" sid || return
  printf '#!/bin/sh\nexit 101\n' >"$2/usr/sbin/policy-rc.d"
  chmod +x "$2/usr/sbin/policy-rc.d"
  cp /etc/hosts "$2/etc/hosts"
  # shellcheck disable=SC2016 # The inner shell expands $0.
  unshare -m sh -ec 'mount -t proc proc "$0/proc"; mount --rbind /dev "$0/dev"
    chroot "$0" apt-get -y -o Dpkg::Options::=--force-unsafe-io --no-install-recommends install systemd \
      slurmctld slurmd slurmdbd slurm-client slurm-wlm-mysql-plugin munge mariadb-server nftables
    chroot "$0" apt-get clean' "$2"
}

python_tools() { # PACKAGE... FOLDER
  local folder=${*: -1}
  python3 -m venv "$folder" && "$folder/bin/pip" install -q "${@:1:$#-1}"
}

mysql_server() { # VERSION FOLDER
  command -v micromamba >/dev/null || { echo "MySQL comes from conda-forge: install micromamba first"; return 1; }
  micromamba create -qy -p "$2" -c conda-forge "mysql-server=$1" || return
  # Each lab copies this folder, which is much quicker than making its own.
  "$2/bin/mysqld" --no-defaults --user=root --datadir="$2/empty-data" --initialize-insecure
}

slurm_trees() {
  once slurm-24.11 slurm_tree trixie
  once slurm-22.05 slurm_tree bookworm
  once slurm-26.05 slurm_tree sid
}

slurm_trees & trees=$!
once mysql-8.0 mysql_server 8.0
once mysql-8.4 mysql_server 8.4
# Apart, because each pins its own versions of shared libraries.
once emulator python_tools ministack==1.5.33
once lint python_tools cfn-lint==1.64.0 ruff==0.17.8
once pcluster python_tools aws-parallelcluster==3.16.1
once awscli python_tools awscli
wait "$trees"
