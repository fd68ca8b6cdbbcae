# shellcheck shell=bash disable=SC2034,SC2154
# Sourced after prelude.sh by the billing tests.
ENDPOINT=http://127.0.0.1:8080/jobs
NOW=$(date +%s)

send() { slurmacct billing send --endpoint $ENDPOINT "$@"; }
sql() { mariadb -N slurm_acct_db -e "$1"; }

# Writes the rows of finished jobs: billing 4 for 188 s. They end one in each APART seconds, up to END.
ended() { # FIRST_ID LAST_ID END [APART]
  local end="$3 - ($2 - seq) * ${4:-0}"
  sql "set sql_mode = ''; insert into lab_job_table (id_job, time_submit, time_eligible, time_start, time_end, state,
      id_user, id_qos, \`partition\`, job_name, id_array_task, het_job_offset, tres_alloc)
    select seq, $end - 200, $end - 200, $end - 188, $end, 3, 1500, 1, 'main', 'made', 4294967294, 4294967294,
      '1=2,2=1000,4=1,5=4' from seq_$1_to_$2"
}

# Starts a sender in the background, with its id in /lab/sender, and returns when it has its outbox.
follow() {
  slurmacct_until 'sends the runs' billing send --endpoint $ENDPOINT --follow "$@"
  echo "$pid" >/lab/sender
}
end_sender() { # SIGNAL
  local pid; pid=$(cat /lab/sender)
  kill "-$1" "$pid"; eventually "! kill -0 $pid"
}
received() { wc -l </lab/received; }

# Slurm's own text-file plugin under the name of the one that we replace. It takes JobCompLoc for a relative path, and
# /lab/plugin-billed then lists the jobs that the real one would have posted.
install_plugin() {
  local plugins; plugins=$(echo /usr/lib/*/slurm-wlm)
  sed 's|jobcomp/filetxt|jobcomp/report\x00|' "$plugins/jobcomp_filetxt.so" >"$plugins/jobcomp_report.so"
  install -m 666 /dev/null /lab/plugin-billed
  for folder in / /var/log/slurm /var/spool/slurmctld; do
    mkdir -p "$folder/${ENDPOINT%/*}"; install -m 666 /dev/null "$folder/$ENDPOINT"
    mount --bind /lab/plugin-billed "$folder/$ENDPOINT"
  done
  printf 'JobCompType=jobcomp/report\nJobCompLoc=%s\n' $ENDPOINT >>"$ETC/slurm.conf"
  restart slurmctld; eventually sinfo; scontrol reconfigure
}

# Keeps jobs ending, several a second, until `stop_jobs`. Some run while slurmctld is down.
keep_jobs_ending() {
  rm -f /lab/no-more-jobs
  { until [ -e /lab/no-more-jobs ]; do sbatch -Q -o /dev/null --wrap "sleep 0.$RANDOM" || true; sleep 0.15; done
    rm /lab/no-more-jobs; } >/dev/null 2>&1 &
}
stop_jobs() {
  touch /lab/no-more-jobs; eventually '! test -e /lab/no-more-jobs'
  eventually '! squeue -h | grep .'
  local jobs; jobs=$(squeue -h -t all | wc -l)
  eventually "((\$(sacct -nXa -S now-1day -o state | grep -c COMPLETED) == $jobs))"
}
