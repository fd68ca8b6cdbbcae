# shellcheck shell=bash disable=SC2034
# Sourced before each script that a test runs on the lab's controller.
set -eu
ETC=/opt/slurm/etc
DB="--db-host db.test --db-user clusteradmin --db-password-file /lab/password --db-ca /lab/ca.pem"
SUDO_PATH=/usr/sbin:/usr/bin:/sbin:/bin

slurmacct() { PATH=$SUDO_PATH /lab/slurmacct "$@"; }

eventually() {
  local end=$((SECONDS + 90))
  until eval "$1" >/dev/null 2>&1; do
    ((SECONDS < end)) || { echo "timed out waiting for: $1" >&2; return 1; }
    sleep 0.1
  done
}

# Starts slurmacct in the background, with its id in $pid, and returns once it has printed the given text.
slurmacct_until() {
  local text=$1; shift
  : >/lab/said
  PATH=$SUDO_PATH /lab/slurmacct "$@" >/lab/said 2>&1 &
  pid=$!
  until grep -qF -- "$text" /lab/said; do
    kill -0 "$pid" 2>/dev/null || grep -qF -- "$text" /lab/said || { cat /lab/said >&2; return 1; }
    sleep 0.01
  done
}
slurmacct_ends() { local code=0; wait "$pid" || code=$?; cat /lab/said; return "$code"; }

# Submits a job that runs until `finish NAME`, and waits for it to start.
start_job() {
  local name=$1; shift
  sbatch -Q -J "$name" "$@" --wrap "until [ -e /lab/finish-$name ]; do sleep 0.1; done"
  eventually "squeue -h -t R -n $name | grep ."
}
finish() { touch "/lab/finish-$1"; eventually "! squeue -h -n $1 | grep ."; }
recorded() { eventually "sacct -nXP -a -S now-1day --name $1 -o state | grep COMPLETED"; }
run_job() { local name=$1; shift; sbatch -Q -J "$name" "$@" --wrap true; recorded "$name"; }

# A copy waits at the last table of the local database from `hold_copy` to `release_copy`.
hold_copy() {
  rm -f /lab/release /lab/held
  mariadb slurm_acct_db -e 'create table if not exists zz_site (id int primary key)'
  { printf 'lock tables zz_site write;\nsystem touch /lab/held\n'; until [ -e /lab/release ]; do sleep 0.1; done; } 2>&- |
    mariadb slurm_acct_db >/dev/null 2>&1 &
  eventually 'test -e /lab/held'
}
copy_is_held() { eventually "mariadb -e 'show processlist' | grep 'Waiting for table'"; }
release_copy() { touch /lab/release; }

# Makes a daemon fail to start while a file holds some text.
sabotage() { # DAEMON TEXT FILE
  mkdir -p "/etc/systemd/system/$1.service.d"
  printf '[Service]\nExecStartPre=/bin/sh -c "! grep -q %s %s"\n' "$2" "$3" >"/etc/systemd/system/$1.service.d/sabotage.conf"
  systemctl daemon-reload
}
mend() { rm "/etc/systemd/system/$1.service.d/sabotage.conf"; systemctl daemon-reload; }

files_digest() { find $ETC /etc/systemd/system -type f ! -name sabotage.conf -printf '%p %m %u ' -exec md5sum {} \; | sort; }
invocations() { systemctl show -p InvocationID slurmdbd slurmctld; }
restart() { systemctl reset-failed "$@" 2>/dev/null || true; systemctl restart "$@"; }

# Stand-in devices for those of the captures in /lab/gpus.
make_devices() {
  local minor
  cut -d' ' -f2 /lab/gpus/*/mig-minors | while read -r minor; do
    [ -e "/dev/nvidia-caps/nvidia-cap$minor" ] || mknod -m 666 "/dev/nvidia-caps/nvidia-cap$minor" c 241 "$minor"
  done
}

# Runs a job with one step, and repeats that step's row in the local database: back to back, 10 s each.
many_steps() { # COUNT
  sbatch -Q -J many -o /dev/null -N1 -n4 --gpus=4 --wrap 'srun -n1 -c4 true'; recorded many
  mariadb slurm_acct_db -e "
    set @row = (select job_db_inx from lab_job_table where job_name = 'many'), @start = unix_timestamp() - $1 * 10;
    update lab_job_table set time_submit = @start, time_eligible = @start, time_start = @start where job_db_inx = @row;
    create temporary table copies select step.*, seq from lab_step_table step, seq_0_to_$(($1 - 1)) where job_db_inx = @row and id_step = 0;
    update copies set id_step = seq, time_start = @start + seq * 10, time_end = @start + seq * 10 + 10;
    alter table copies drop seq;
    replace into lab_step_table select * from copies"
}
