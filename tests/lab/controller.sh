#!/bin/bash
# Runs inside a new lab, and turns Debian's Slurm into something like a HyperPod controller.
set -euo pipefail
ACCOUNTING=$1 CHARSET=$2 POOL=$3 FENCING=$4

eventually() {
  local end=$((SECONDS + 90))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < end)) || { echo "timed out waiting for: $*" >&2; journalctl -n 40 >&2; exit 1; }
    sleep 0.1
  done
}

systemd-tmpfiles --create --prefix=/run 2>/dev/null || true
mkdir -p /opt/slurm/{etc,bin,sbin} /opt/ml/config /var/spool/slurm{ctld,d} /var/log/slurm
chown slurm: /var/spool/slurmctld /var/log/slurm
rm -rf /etc/slurm; ln -s /opt/slurm/etc /etc/slurm
# Slurm is not on sudo's PATH, and its units are local ones.
mv /usr/bin/{sacct,sacctmgr,sbatch,scancel,scontrol,sdiag,sinfo,squeue,sreport,srun} /opt/slurm/bin
mv /usr/sbin/slurm{ctld,d,dbd} /opt/slurm/sbin
for daemon in slurmctld slurmdbd; do
  sed 's|/usr/sbin/|/opt/slurm/sbin/|' /lib/systemd/system/$daemon.service >/etc/systemd/system/$daemon.service
done
rm /lib/systemd/system/slurm{ctld,d,dbd}.service; rm -f /etc/init.d/slurm*
cat >/etc/systemd/system/slurmd@.service <<'END'
[Service]
ExecStart=/opt/slurm/sbin/slurmd -D -N %i --conf-server 10.99.0.1
KillMode=process
END

cat >/opt/ml/config/resource_config.json <<END
{"ClusterConfig": {"ClusterArn": "arn:aws:sagemaker:us-east-1:000000000000:cluster/a1b2c3d4e5f6", "ClusterName": "lab"},
 "InstanceGroups": [
  {"Name": "controller", "Instances": [{"InstanceName": "controller-1", "CustomerIpAddress": "10.99.0.1"}]},
  {"Name": "workers", "Instances": [{"InstanceName": "workers-1", "CustomerIpAddress": "10.99.0.7"}]},
  {"Name": "spare", "Instances": null}]}
END
echo '{"workload_manager": "slurm", "controller_group": "controller"}' >/opt/ml/config/provisioning_parameters.json

cd /opt/slurm/etc
cat >slurm.conf <<END
ClusterName=lab
SlurmctldHost=ctl(10.99.0.1)
SlurmUser=slurm
AuthType=auth/munge
StateSaveLocation=/var/spool/slurmctld
SlurmdSpoolDir=/var/spool/slurmd/%n
SlurmctldPidFile=/run/slurmctld/slurmctld.pid
SlurmdPidFile=/run/slurmd-%n.pid
SlurmctldLogFile=/var/log/slurm/slurmctld.log
SlurmctldParameters=enable_configless
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
KillWait=2
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
SlurmdParameters=config_overrides
GresTypes=gpu
Include accounting.conf
NodeName=DEFAULT CPUs=8 RealMemory=8000
NodeName=n1 NodeHostname=ctl Port=16001 Gres=gpu:a100:4
NodeName=n2 NodeHostname=ctl Port=16002 Gres=gpu:h100:2,gpu:1g.10gb:2
PartitionName=main Nodes=n[1-2] Default=YES DefMemPerCPU=500
END
# Major 240 is reserved for local use and has no driver.
mkdir /dev/nvidia-caps; minor=0
for gpu in nvidia{0..6} nvidia-caps/nvidia-cap{12,13,21,22}; do mknod -m 666 "/dev/$gpu" c 240 $((minor++)); done
cap=/dev/nvidia-caps/nvidia-cap
cat >gres.conf <<END
AutoDetect=off
NodeName=n1 Name=gpu Type=a100 File=/dev/nvidia[0-3]
NodeName=n2 Name=gpu Type=h100 File=/dev/nvidia[4-5]
NodeName=n2 Name=gpu Type=1g.10gb MultipleFiles=/dev/nvidia6,${cap}12,${cap}13
NodeName=n2 Name=gpu Type=1g.10gb MultipleFiles=/dev/nvidia6,${cap}21,${cap}22
END
# slurmd loads a cgroup plugin even when nothing uses it; 22.05 has no "disabled".
if [[ $(/opt/slurm/sbin/slurmd -V) =~ \ 2[23]\. ]]; then plugin=cgroup/v1; else plugin=disabled; fi
if [ "$FENCING" = yes ]; then
  plugin=cgroup/v1
  # systemd goes on seeing v2; slurmd and its jobs see the lab's v1 groups in its place.
  install /dev/stdin /usr/local/bin/with-cgroup-v1 <<'END'
#!/bin/sh -e
mount -t tmpfs none /sys/fs/cgroup
for controller in freezer devices; do
  mkdir /sys/fs/cgroup/$controller; mount -t cgroup -o $controller none /sys/fs/cgroup/$controller
done
exec "$@"
END
  sed -i 's|^ExecStart=|&/usr/bin/unshare -m /usr/local/bin/with-cgroup-v1 |' /etc/systemd/system/slurmd@.service
fi
echo "CgroupPlugin=$plugin" >cgroup.conf
: >accounting.conf

account() { # TRES STORAGE_LINES
  cat >accounting.conf <<END
# ACCOUNTING
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=30
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=10.99.0.1
AccountingStoragePort=6819
AccountingStorageTRES=$1
END
  install -o slurm -g slurm -m 600 /dev/stdin slurmdbd.conf <<END
# Written when the controller was made.
AuthType=auth/munge
DbdHost=localhost
SlurmUser=slurm
PidFile=/var/spool/slurmctld/slurmdbd.pid
LogFile=/var/log/slurm/slurmdbd.log
StorageType=accounting_storage/mysql
$2
END
  systemctl enable -q --now slurmdbd
  eventually sacctmgr -n show cluster
}

systemctl daemon-reload
systemctl enable -q --now munge
case $ACCOUNTING in
unstarted) exit ;;
none) ;;
local)
  printf '[mysqld]\ninnodb_buffer_pool_size=%s\ninnodb_flush_log_at_trx_commit=0\nsecure_file_priv=\n' "$POOL" \
    >/etc/mysql/mariadb.conf.d/90-lab.cnf
  systemctl enable -q --now mariadb
  mariadb -e "create database slurm_acct_db character set $CHARSET;
    grant all on slurm_acct_db.* to slurm@localhost identified by 'L0cal!pa;ss'"
  account gres/gpu $'StorageHost=localhost\nStorageUser=slurm\nStoragePass=L0cal!pa;ss'
  echo GresTypes=gpu >>accounting.conf ;;
remote)
  account gres/gpu,gres/gpu:a100,gres/gpu:h100,gres/gpu:1g.10gb "StorageHost=db.test
StorageUser=clusteradmin
StoragePass=$(cat /lab/password)
StorageParameters=SSL_CA=/lab/ca.pem" ;;
*) echo "unknown ACCOUNTING $ACCOUNTING" >&2; exit 2 ;;
esac

systemctl enable -q --now slurmctld
eventually sinfo
systemctl start slurmd@n1 slurmd@n2
nodes_idle() { [ "$(sinfo -h -o '%t %D')" = "idle 2" ]; }
eventually nodes_idle
