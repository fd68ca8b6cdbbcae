#!/usr/bin/env python3
"""Times seff and usage beside sacct, reportseff and the mariadb client, on a generated year. Needs root.

The lab's cluster "small" gets 100,000 jobs and "lab" the number given. All tools read the same server over TLS.
SLURMACCT names the binary [default: cargo's release build].
"""

import argparse
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LAB = str(ROOT / "tests/lab/lab")
# A command is run again until it has had this long, so that short ones get many runs.
SECONDS_EACH = 3
JOB = "time_start, time_end, tres_alloc, job_db_inx, id_assoc, id_qos, time_suspended"
NAMED_JOB = """j.time_start, j.time_end, j.time_suspended, j.tres_alloc, account, id_job, time_submit, j.timelimit,
    id_array_job, id_array_task, array_task_str, het_job_id, het_job_offset, id_assoc, id_user, `partition`, j.state,
    job_name"""
STEP = "user_sec, user_usec, sys_sec, sys_usec, task_cnt, tres_usage_in_tot, s.tres_alloc"


class Bench:
    def __init__(self, lab: Path) -> None:
        self.lab = lab
        group = subprocess.check_output(["bash", "-c", '. "$0/env"; echo "$CGROUP"', lab], text=True).strip()
        init = Path(group, "init.scope/cgroup.procs").read_text().split()[0]
        self.enter = [str(shutil.which("nsenter")), "-t", init, "-n", "-m", "-p", "-u", "-i", "-r", "-w"]
        self.peers = lab / "peers"
        if not self.peers.exists():
            subprocess.run([sys.executable, "-m", "venv", self.peers], check=True)
            subprocess.run([self.peers / "bin/pip", "install", "-q", "reportseff==2.10.3"], check=True)
        # The lab has no Python, so reportseff runs outside and calls in. "small" has no controller to ask.
        for tool, arguments in (("sacct", '"$@"'), ("scontrol", "show partition")):
            script = self.peers / "bin" / tool
            script.write_text(f"#!/bin/sh\nexec {shlex.join(self.enter)} /opt/slurm/bin/{tool} {arguments}\n")
            script.chmod(0o755)
        password = (lab / "work/password").read_text().strip()
        self.environment = {"PATH": f"{self.peers}/bin:/opt/slurm/bin:/usr/bin", "MYSQL_PWD": password, "TZ": "UTC"}

    def command(self, line: str) -> list[str]:
        words = shlex.split(line)
        if words[0] == "mariadb":
            words += ["-h", "db.test", "-u", "clusteradmin", "--ssl-ca", "/lab/ca.pem", "slurm_acct_db"]
        if words[0] == "slurmacct":
            words[0] = "/lab/slurmacct"
        return words if words[0] == "reportseff" else [*self.enter, *words]

    def measure(self, line: str) -> tuple[float, float]:
        """The median seconds, and the peak MB."""
        command, times, peak = self.command(line), list[float](), 0
        while sum(times) < SECONDS_EACH:
            start = time.perf_counter()
            process = subprocess.Popen(command, env=self.environment, stdout=subprocess.DEVNULL)
            _, status, used = os.wait4(process.pid, 0)
            times.append(time.perf_counter() - start)
            assert status == 0, f"failed: {line}"
            peak = max(peak, used.ru_maxrss)
        return statistics.median(times), peak * 1024 / 1e6

    def compare(self, title: str, peer: str, *ours: str) -> None:
        theirs, memory = self.measure(peer)
        print(f"{title}\n  {theirs:8.3f} s {memory:6.0f} MB          {peer.split(' -e ')[0]}", flush=True)
        for line in ours:
            seconds, memory = self.measure(f"slurmacct {line}")
            print(f"  {seconds:8.3f} s {memory:6.0f} MB {theirs / seconds:6.1f}x  slurmacct {line}", flush=True)

    def ids(self, cluster: str) -> dict[str, str]:
        return dict(line.split("=") for line in (self.lab / f"{cluster}.env").read_text().splitlines())

    def efficiency(self, cluster: str) -> None:
        ids = self.ids(cluster)
        size, at = f"of {int(ids['JOBS']):,}", f"-M {cluster}"
        self.compare(f"One job {size}", f"sacct {at} -j {ids['JOB']}", f"seff {at} {ids['JOB']}")
        for tasks in ("1000", "10000"):
            array = f"{at} {ids[f'ARRAY{tasks}']}"
            self.compare(f"{tasks} tasks {size}", f"reportseff {array}", f"seff {array}", f"seff {array} --format json")
        month = f"{at} --since 2026-06-01 --until 2026-07-01"
        ours = [f"seff {month} {flags}" for flags in ("", "--format json", "--sort waste", "--source sacct")]
        self.compare(f"A month's efficiency {size}", f"reportseff {month}", *ours)

    def large(self) -> None:
        year, listed = "--since 2026 --until 2027", "-S 2026-01-01 -E 2027-01-01"
        fields = "JobIDRaw,Account,QOS,Start,End,Suspended,AllocTRES"
        self.compare("A year's usage", f"sacct -a -X -P {listed} -o {fields}", f"usage {year}")
        for title, columns, keys in (("", "account", "account"), (" by more keys", "id_user", "day,user")):
            stream = f"mariadb --quick -e 'SELECT {JOB}, {columns} FROM lab_job_table'"
            self.compare(f"A year's usage{title}, beside its columns", stream, f"usage {year} --by {keys}")
        join = f"SELECT {NAMED_JOB}, {STEP} FROM lab_job_table j LEFT JOIN lab_step_table s USING (job_db_inx)"
        formats = [f"seff {year} --format {kind}" for kind in ("text", "csv", "json")]
        ours = [*formats, f"seff {year} --sort waste --limit 20", f"usage {year} --html /dev/null"]
        self.compare("A year's efficiency, beside its columns", f"mariadb --quick -e '{join}'", *ours)

    def slurmdbd_memory(self) -> None:
        """The second window begins before the history does, so its slices meet the jobs unprepared."""
        for line in ("usage --since 2026 --until 2027", "seff --since 2025-10 --until 2026-02"):
            self.shell("systemctl restart slurmdbd; until sacctmgr -n show cluster; do sleep 0.2; done 2>&1")
            seconds, memory = self.measure(f"slurmacct {line} --source sacct")
            peak = int(self.shell("grep VmHWM /proc/$(systemctl show -P MainPID slurmdbd)/status").split()[1])
            print(f"{line} --source sacct\n  {seconds:8.3f} s {memory:6.0f} MB, slurmdbd {peak * 1024 / 1e6:.0f} MB")

    def shell(self, script: str) -> str:
        return subprocess.check_output([*self.enter, "bash", "-c", script], env=self.environment, text=True)


def fill(lab: Path, given: argparse.Namespace) -> None:
    environment = {**os.environ, "ACCOUNTING": "remote", "POOL": "4G"}
    subprocess.run([LAB, "up", lab, given.slurm, given.server], env=environment, check=True)
    for cluster, jobs in (("small", 100_000), ("lab", given.jobs)):
        ids = subprocess.check_output([ROOT / "benches/history.py", lab, cluster, str(jobs), "--seed", given.seed])
        (lab / f"{cluster}.env").write_bytes(ids)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1_000_000)
    parser.add_argument("--slurm", default="22.05")
    parser.add_argument("--server", default="mariadb", choices=("mariadb", "mysql-8.0", "mysql-8.4"))
    parser.add_argument("--seed", default="1")
    parser.add_argument("--lab", type=Path, help="use this lab, or make it there, and leave it up")
    given = parser.parse_args()
    subprocess.run([ROOT / "tests/setup.sh"], check=True)
    if "SLURMACCT" not in os.environ:
        subprocess.run(["cargo", "build", "--locked", "--release"], cwd=ROOT, check=True)
    built = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/slurmacct"
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        lab = given.lab or Path(folder, "lab")
        try:
            if not lab.exists():
                fill(lab, given)
            shutil.copy(os.environ.get("SLURMACCT", built), lab / "work/slurmacct")
            bench = Bench(lab)
            bench.efficiency("small")
            bench.efficiency("lab")
            bench.slurmdbd_memory()
            bench.large()
        finally:
            if not given.lab:
                subprocess.run([LAB, "down", lab], check=False)


if __name__ == "__main__":
    main()
