#!/bin/bash
# In the lab: times `migrate` beside a bare dump piped into the client, and then `doctor`. Needs root.
#
#   controller.sh [JOBS [SLURM [CHARSET]]]   defaults: 1000000, 24.11, utf8mb4. A million takes about ten minutes.
#   SLURMACCT   the binary [default: cargo's release build]
set -euo pipefail
cd "$(dirname "$0")/.."
jobs=${1:-1000000} slurm=${2:-24.11} charset=${3:-utf8mb4}
tests/setup.sh
[ -n "${SLURMACCT:-}" ] || cargo build --locked --release
folder=$(mktemp -d -p /var/tmp)
lab() { tests/lab/lab "$1" "$folder/lab" "${@:2}"; }
trap 'lab down; rm -rf "$folder"' EXIT
ACCOUNTING=local CHARSET=$charset POOL=1G lab up "$slurm" mysql-8.0
cp "${SLURMACCT:-${CARGO_TARGET_DIR:-target}/release/slurmacct}" "$folder/lab/work/slurmacct"
cp /usr/bin/time "$folder/lab/work"
benches/history.py "$folder/lab" lab "$jobs" | tail -n 2

measure() { # LABEL SCRIPT
  lab exec ./time -o measured -f '%e %M' bash -o pipefail -c "$2" >"$folder/log" 2>&1 || { cat "$folder/log" >&2; exit 1; }
  awk -v label="$1" '{ printf "%-34s %7.2f s  %5.1f MB\n", label, $1, $2 * 1024 / 1e6 }' "$folder/lab/work/measured"
}
database="--db-host db.test --db-user clusteradmin --db-password-file password --db-ca ca.pem"

lab sql 'CREATE DATABASE piped'
# MySQL does not know MariaDB 11's default collation, so there the pipe needs a filter to work at all.
filter='cat'; [ "$slurm" = 22.05 ] || filter="sed '/^) ENGINE/s/ COLLATE=utf8mb4_uca1400_ai_ci//'"
measure "mariadb-dump | mariadb" "mariadb-dump --single-transaction slurm_acct_db | $filter |
  MYSQL_PWD=\$(cat password) mariadb -h db.test -u clusteradmin --ssl-ca ca.pem piped"
lab sql 'DROP DATABASE piped'
measure "slurmacct migrate" "exec ./slurmacct migrate $database --db-name copied"
lab sql 'DROP DATABASE copied'
measure "slurmacct render hyperpod" "exec ./slurmacct render hyperpod $database"
measure "slurmacct doctor" "exec ./slurmacct doctor"
lab exec nft 'add table inet lab; add chain inet lab input { type filter hook input priority 0; tcp dport 3306 drop; }'
measure "slurmacct doctor, packets dropped" "./slurmacct doctor || [ \$? = 3 ]"
