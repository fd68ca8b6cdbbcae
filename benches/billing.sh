#!/bin/bash
# In the lab: times a backfill beside a sender that works as the plugin does, an export beside a bare query, and what
# an idle --follow costs the database. The receiver takes 5 ms a request. Needs root.
#
#   billing.sh [JOBS [SLURM]]   defaults: 1000000, 24.11. A million takes about twenty minutes.
#   SLURMACCT   the binary [default: cargo's release build]
#   IDLE        the seconds for which each idle sender is watched [default: 240]
set -euo pipefail
cd "$(dirname "$0")/.."
jobs=${1:-1000000} slurm=${2:-24.11} idle=${IDLE:-240}
tests/setup.sh
[ -n "${SLURMACCT:-}" ] || cargo build --locked --release
folder=$(mktemp -d -p /var/tmp)
work=$folder/lab/work
lab() { tests/lab/lab "$1" "$folder/lab" "${@:2}"; }
trap 'lab down; rm -rf "$folder"' EXIT
ACCOUNTING=local POOL=1G lab up "$slurm" mysql-8.0
cp "${SLURMACCT:-${CARGO_TARGET_DIR:-target}/release/slurmacct}" "$work/slurmacct"
cp /usr/bin/time tests/lab/{prelude,billing}.sh "$work"
benches/history.py "$folder/lab" lab "$jobs" --year 2025 >/dev/null
lab net tests/lab/receiver.py "$work" >/dev/null 2>&1 &

inside() { lab exec bash -c ". prelude.sh; . billing.sh; $1"; }
measure() { # LABEL RECORDS COMMAND [RUNS]: the median
  : >"$work/runs"
  for _ in $(seq "${4:-7}"); do
    inside "./time -ao runs -f '%e %M' $3" 2>"$folder/log" || { cat "$folder/log" >&2; exit 1; }
  done
  sort -n "$work/runs" | sed -n "$(((${4:-7} + 1) / 2))p" >"$work/measured"
  report "$1" "$2"
}
report() { # LABEL RECORDS
  awk -v label="$1" -v n="$2" '{ printf "%-34s %8.2f s %9.0f a second %6.1f MB\n", label, $1, n / $1, $2 * 1024 / 1e6 }' "$work/measured"
}

export="./slurmacct billing export --since 2025"
inside "$export >records"
records=$(wc -l <"$work/records")
echo "$records records"
measure "mariadb --quick" "$records" "mariadb --quick slurm_acct_db >/dev/null -e 'select id_job, time_submit, timelimit, id_user,
  \`partition\`, state, tres_alloc, time_start, time_end, id_qos from lab_job_table where time_start > 0 and time_end > 0'"
measure "billing export" "$records" "$export >/dev/null"
measure "billing export --format csv" "$records" "$export --format csv >/dev/null"

head -n 2000 "$work/records" | lab net /usr/bin/time -o "$work/measured" -f '%e %M' benches/blocking_sender.py
report "one request at a time" 2000
: >"$work/received"
while sleep 1; do du -sb "$work/state" 2>/dev/null || true; done >"$folder/sizes" &
watcher=$!
measure "billing send" "$records" "./slurmacct billing send --endpoint \$ENDPOINT --since 2025 --state-dir state" 1
kill "$watcher"
[ "$(wc -l <"$work/received")" = "$records" ] || { echo "the receiver did not get each record once" >&2; exit 1; }
du -sb "$work/state" | cat "$folder/sizes" - |
  awk '$1 > peak { peak = $1 } { last = $1 } END { printf "outbox: %.1f MB at most, %.1f MB at the end\n", peak / 1e6, last / 1e6 }'

ticks() { inside "awk '{ print \$14 + \$15 }' /proc/\$(systemctl show -P MainPID mariadb)/stat"; }
watch_database() { # LABEL
  local before; before=$(ticks); sleep "$idle"
  awk -v label="$1" -v ticks=$(($(ticks) - before)) -v idle="$idle" \
    'BEGIN { printf "%-34s %8.2f%% of a core in the database\n", label, ticks / idle }'
}
delay() { # LABEL ID AGE
  inside "seen=\$(stat -c %s received); ended $2 $2 \$((NOW - $3)); began=\$EPOCHREALTIME
    eventually \"((\\\$(stat -c %s received) > \$seen))\"
    awk \"BEGIN { printf \\\"%-34s %8.2f s\\n\\\", \\\"$1\\\", \$EPOCHREALTIME - \$began }\""
}
watch_database "no sender"
inside "follow --state-dir state; sleep 10"
watch_database "idle --follow"
delay "a new record" 60000001 0
delay "a record that is 100 days late" 60000002 8640000
inside "end_sender TERM; follow --source sacct --state-dir other; sleep 10"
watch_database "idle --follow --source sacct"
