#!/bin/bash
# In the lab: times `steps` beside sacct on one job with many steps. Needs root.
#
#   steps.sh [STEPS [SLURM]]   defaults: 10000, 24.11
#   SLURMACCT   the binary [default: cargo's release build]
set -euo pipefail
cd "$(dirname "$0")/.."
steps=${1:-10000} slurm=${2:-24.11}
tests/setup.sh
[ -n "${SLURMACCT:-}" ] || cargo build --locked --release
folder=$(mktemp -d -p /var/tmp)
lab() { tests/lab/lab "$1" "$folder/lab" "${@:2}"; }
trap 'lab down; rm -rf "$folder"' EXIT
ACCOUNTING=local lab up "$slurm" mariadb
cp "${SLURMACCT:-${CARGO_TARGET_DIR:-target}/release/slurmacct}" "$folder/lab/work/slurmacct"
cp /usr/bin/time tests/lab/prelude.sh "$folder/lab/work"
lab exec bash -c ". prelude.sh; many_steps $steps"

for command in "sacct -P -j 1 -o jobid,jobname,nodelist,alloctres,start,end" "./slurmacct steps 1 --source sacct" \
  "./slurmacct steps 1 --source database" "./slurmacct steps 1 --source database --format json"; do
  for _ in {1..11}; do
    # shellcheck disable=SC2086 # The command is a list of words.
    lab exec ./time -a -o measured -f '%e %M' $command >/dev/null
  done
  sort -n "$folder/lab/work/measured" | awk -v label="$command" 'NR == 6 { printf "%-62s %5.2f s  %5.1f MB\n", label, $1, $2 * 1024 / 1e6 }'
  rm "$folder/lab/work/measured"
done
