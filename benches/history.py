#!/usr/bin/env python3
"""Fills a lab's accounting database with a seeded year of jobs, shaped after the rows that real jobs leave.

The cluster, 20 accounts, 200 users and 4 QOS are made with sacctmgr; jobs, steps and suspensions are written as SQL,
in place of those that the cluster has. There are arrays (one of 1,000 and one of 10,000 tasks), requeues, heterogeneous
jobs, jobs cancelled while pending, typed GPUs and GPU usage. It prints ids worth asking for, as shell assignments.
"""

import argparse
import calendar
import random
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO

LAB = Path(__file__).resolve().parent.parent / "tests/lab/lab"
NO_VALUE, NO_VALUE_64, PER_CPU = 0xFFFFFFFE, 0xFFFFFFFFFFFFFFFE, 1 << 63
BATCH, EXTERN = -5, -4
COMPLETED, CANCELLED, FAILED, TIMEOUT, OUT_OF_MEMORY, REQUEUED = 3, 4, 5, 6, 11, 0x400
USAGE_FACTORS = {"normal": 1, "high": 2, "low": 0.5, "scavenger": 0.1}
GRES = ("gpu", "gpu:a100", "gpu:h100", "gpumem", "gpuutil")
NODES = 2000
JOB_COLUMNS = """job_db_inx, mod_time, account, cpus_req, exit_code, flags, job_name, id_assoc, id_array_job,
    id_array_task, id_job, id_qos, id_resv, id_wckey, id_user, id_group, het_job_id, het_job_offset, kill_requid,
    state_reason_prev, mem_req, nodelist, nodes_alloc, node_inx, `partition`, priority, state, timelimit, time_submit,
    time_eligible, time_start, time_end, time_suspended, work_dir, submit_line, tres_alloc, tres_req"""
STEP_COLUMNS = """job_db_inx, exit_code, id_step, nodelist, nodes_alloc, node_inx, state, step_name, task_cnt,
    time_start, time_end, time_suspended, user_sec, user_usec, sys_sec, sys_usec, act_cpufreq, submit_line,
    tres_alloc""" + "".join(
    f", tres_usage_{way}_{kind}"
    for way in ("in", "out")
    for kind in ("ave", "max", "max_taskid", "max_nodeid", "min", "min_taskid", "min_nodeid", "tot")
)


class Lab:
    def __init__(self, folder: str) -> None:
        self.inside = [str(LAB), "exec", folder]
        is_local = self.run("grep", "-qx", "StorageHost=localhost", "/opt/slurm/etc/slurmdbd.conf")
        self.client = [*self.inside, "mariadb", "-N"] if is_local else [str(LAB), "sql", folder]

    def run(self, *command: str) -> bool:
        return subprocess.run([*self.inside, *command], capture_output=True, check=False).returncode == 0

    def sql(self, statements: str) -> list[list[str]]:
        answer = subprocess.check_output(self.client, input=f"USE slurm_acct_db; {statements}", text=True)
        return [line.split("\t") for line in answer.splitlines()]


class Table:
    def __init__(self, client: IO[str], name: str, columns: str) -> None:
        self.client, self.name, self.columns = client, name, columns
        self.waiting: list[str] = []
        self.count = 0
        client.write(f"TRUNCATE {name};\n")

    def add(self, *row: object) -> None:
        self.waiting.append(repr(row))
        self.count += 1
        if len(self.waiting) == 2000:
            self.flush()

    def flush(self) -> None:
        if self.waiting:
            rows = ",".join(self.waiting).replace(", None,", ", NULL,")
            self.client.write(f"INSERT INTO {self.name} ({self.columns}) VALUES {rows};\n")
        self.waiting.clear()


@dataclass
class Directory:
    associations: list[list[str]]
    qos: list[int]
    gres: dict[str, str]

    @staticmethod
    def create(lab: Lab, cluster: str) -> "Directory":
        # Older releases gather no GPU usage, and so do not know its names.
        for name in GRES:
            lab.sql(f"INSERT IGNORE INTO tres_table (creation_time, type, name) VALUES (0, 'gres', '{name}')")
        lab.run("systemctl", "restart", "slurmdbd")
        while not lab.run("sacctmgr", "-n", "show", "cluster"):
            time.sleep(0.1)
        # "Already exists" counts as a failure, so the outcome is checked below.
        lab.run("sacctmgr", "-i", "add", "cluster", cluster)
        for name, factor in USAGE_FACTORS.items():
            lab.run("sacctmgr", "-i", "add", "qos", name, f"UsageFactor={factor}")
        for number in range(20):
            account, users = f"proj{number:02}", ",".join(f"u{number * 10 + user:03}" for user in range(10))
            lab.run("sacctmgr", "-i", "add", "account", account, f"cluster={cluster}")
            lab.run("sacctmgr", "-i", "add", "user", users, f"account={account}", f"cluster={cluster}")
        found = lab.sql(f"SELECT id_assoc, user, acct FROM {cluster}_assoc_table WHERE user LIKE 'u___' ORDER BY user")
        assert len(found) == 200, "sacctmgr did not create the associations"
        qos = dict(lab.sql("SELECT name, id FROM qos_table"))
        gres = dict(lab.sql("SELECT name, id FROM tres_table WHERE type = 'gres'"))
        return Directory(found, [int(qos[name]) for name in USAGE_FACTORS], gres)


@dataclass
class Request:
    """What one sbatch call asks for. All tasks of an array share it."""

    gpus: int
    nodes: int
    cpus: int
    association: list[str]
    memory_per_cpu: int
    asks_per_cpu: bool
    gpu_type: str
    qos: int
    name: str
    minutes: int


@dataclass
class Run:
    request: Request
    job_id: int
    state: int
    exit_code: int
    start: int
    worked: int
    paused: int
    first_node: int

    def hosts(self, count: int) -> tuple[str, str]:
        first, last = self.first_node, self.first_node + count - 1
        return (f"n{first:04}", str(first)) if count == 1 else (f"n[{first:04}-{last:04}]", f"{first}-{last}")


class History:
    def __init__(self, dice: random.Random, directory: Directory, client: IO[str], cluster: str) -> None:
        self.dice, self.directory = dice, directory
        self.jobs = Table(client, f"{cluster}_job_table", JOB_COLUMNS)
        self.steps = Table(client, f"{cluster}_step_table", STEP_COLUMNS)
        self.pauses = Table(client, f"{cluster}_suspend_table", "job_db_inx, id_assoc, time_start, time_end")

    def request(self, is_small: bool) -> Request:
        dice = self.dice
        gpus = dice.choice((1, 1, 1, 2, 4, 8)) if dice.random() < 0.25 else 0
        nodes = 1 if is_small or dice.random() < 0.9 else dice.choice((2, 4, 8))
        return Request(
            gpus=gpus * nodes,
            nodes=nodes,
            cpus=dice.choice((1, 1, 2, 4) if is_small else (1, 2, 4, 8, 16, 32, 64)) * nodes,
            association=self.directory.associations[int(200 * dice.random() ** 2)],
            memory_per_cpu=dice.choice((1024, 2048, 4096)),
            asks_per_cpu=dice.random() < 0.5,
            gpu_type=dice.choice(("gpu:a100", "gpu:h100")),
            qos=dice.choices(self.directory.qos, (70, 10, 15, 5))[0],
            name=dice.choice(("train", "align", "md_run", "sweep", "post proc")) + f"_{dice.randrange(1000)}",
            minutes=dice.choice((30, 60, 240, 720, 1440)),
        )

    def gpus(self, request: Request, count: int) -> str:
        ids = self.directory.gres
        return f",{ids['gpu']}={count},{ids[request.gpu_type]}={count}" if count else ""

    def run(
        self,
        asked: Request,
        job_id: int,
        submit: int,
        array: tuple[int, int] = (0, NO_VALUE),
        het: tuple[int, int] = (0, NO_VALUE),
        state: int | None = None,
    ) -> int:
        """Writes one job with its steps, and returns its end."""
        dice = self.dice
        association, user, account = asked.association
        uid, memory = 20000 + int(user[1:]), asked.cpus * asked.memory_per_cpu
        drawn = dice.choices((COMPLETED, FAILED, CANCELLED, TIMEOUT, OUT_OF_MEMORY), (80, 9, 6, 3.5, 1.5))[0]
        state = state or drawn
        limit = asked.minutes * 60
        worked = limit + 9 if state == TIMEOUT else min(int(dice.lognormvariate(6.8, 1.6)), limit)
        start = submit + int(dice.expovariate(1 / 600))
        paused = dice.randrange(60, 3600) if worked > 600 and dice.random() < 0.005 else 0
        end = start + worked + paused
        billing = int(asked.cpus + memory / 4096 + 10 * asked.gpus)
        wanted = f"1={asked.cpus},2={memory},4={asked.nodes},5={billing}{self.gpus(asked, asked.gpus)}"
        # Jobs started by the main scheduler carry "no value" for energy.
        given = wanted if dice.random() < 0.3 else wanted.replace(",4=", f",3={NO_VALUE_64},4=")
        exit_code = {FAILED: 256, OUT_OF_MEMORY: 253}.get(state, 0)
        run = Run(asked, job_id, state, exit_code, start, worked, paused, dice.randrange(NODES - 8))
        hosts, indexes = run.hosts(asked.nodes)
        if state == CANCELLED and dice.random() < 0.4:
            start, paused, given, hosts, indexes = 0, 0, "", "None assigned", None
        self.jobs.add(
            *(self.jobs.count + 1, end, account, asked.cpus, exit_code, 20, asked.name, int(association), *array),
            *(job_id, asked.qos, 0, 0, uid, uid, *het, uid if state == CANCELLED else None, 0),
            PER_CPU | asked.memory_per_cpu if asked.asks_per_cpu else memory // asked.nodes,
            *(hosts, asked.nodes if start else 0, indexes, "gpu" if asked.gpus else "cpu", dice.randrange(100000)),
            *(state, asked.minutes, submit, submit, start, end, paused, f"/home/{user}/work", "sbatch job.sh"),
            *(given, wanted),
        )
        if paused:
            self.pauses.add(self.jobs.count, int(association), start + 300, start + 300 + paused)
        if start:
            sruns = dice.choices((0, 1, 2, 4), (52, 40, 6, 2))[0]
            for step_id in (BATCH, EXTERN, *range(sruns)):
                self.step(run, step_id, sruns)
        return end

    def step(self, run: Run, step_id: int, sruns: int) -> None:
        dice, asked, gres = self.dice, run.request, self.directory.gres
        works = step_id >= 0 or (step_id == BATCH and not sruns)
        share = sruns if step_id >= 0 else 1
        # The batch step sees the first node only.
        nodes, part = (1, asked.nodes) if step_id == BATCH else (asked.nodes, 1)
        span = (run.worked + run.paused) // share
        # One job in three runs its steps side by side.
        start = run.start + (step_id * span if step_id > 0 and run.job_id % 3 else 0)
        cpu = run.worked / share * (asked.cpus // part) * dice.betavariate(2, 1.2) if works else dice.random() / 20
        node_kib = asked.memory_per_cpu * asked.cpus / asked.nodes * 1024
        rss = int(node_kib * dice.uniform(0.02, 0.98) if works else dice.uniform(1e3, 2e4)) << 10
        gpu_memory, gpu_use = dice.randrange(100, 80000) << 20, dice.randrange(101) * (asked.gpus // asked.nodes)
        read = dice.randrange(1 << 30)

        def usage(tasks: int) -> str:
            used = f"1={int(cpu * 1000 / nodes) * tasks},2={rss * tasks},3=0,6={read * tasks},7={rss * 2 * tasks},8=3"
            gpus = f",{gres['gpumem']}={gpu_memory * tasks},{gres['gpuutil']}={gpu_use * tasks}"
            return used + gpus if asked.gpus and works else used

        one, written = usage(1), f"3=0,6={read // 7}"
        task, node = "1=0,2=0,6=0,7=0,8=0", "1=0,2=0,3=0,6=0,7=0,8=0"
        state = COMPLETED if step_id == EXTERN else CANCELLED if run.state in (TIMEOUT, REQUEUED) else run.state
        hosts, indexes = run.hosts(nodes)
        self.steps.add(
            *(self.jobs.count, 0 if step_id == EXTERN else run.exit_code, step_id, hosts, nodes, indexes, state),
            *({BATCH: "batch", EXTERN: "extern"}.get(step_id, "python"), nodes, start, start + span),
            *(run.paused // share, *divmod(int(cpu * 950_000), 10**6), *divmod(int(cpu * 50_000), 10**6), 2600),
            None if step_id < 0 else "srun python run.py",
            f"1={asked.cpus // part},2={asked.cpus * asked.memory_per_cpu // part},4={nodes}"
            + self.gpus(asked, asked.gpus // part),
            *(one, one, task, node, one, task, node, one if nodes == 1 else usage(nodes)),
            *(written, written, "6=0", "3=0,6=0", written, "6=0", "3=0,6=0", written),
        )

    def year(self, total: int, new_year: int) -> None:
        # Placed in April and August.
        large = [(tasks, at) for tasks, at in ((1000, 0.3), (10000, 0.6)) if tasks * 4 <= total]
        others, in_large, job_id, sample = total - sum(tasks for tasks, _ in large), 0, 1000, None
        while (left := total - self.jobs.count) > 0:
            done = (self.jobs.count - in_large) / others
            submit, kind = new_year + int(done * 362 * 86400), self.dice.random()
            tasks = min(self.dice.choice((5, 10, 20, 50, 100)), left) if kind < 0.015 else 0
            if large and done > large[0][1]:
                tasks = large.pop(0)[0]
                in_large += tasks
                print(f"ARRAY{tasks}={job_id}")
            asked = self.request(is_small=tasks > 0)
            if tasks:
                # The last task keeps the array's own id.
                for task in range(tasks):
                    self.run(asked, job_id if task == tasks - 1 else job_id + 1 + task, submit, array=(job_id, task))
            elif kind < 0.025 and left > 1:
                self.run(asked, job_id, self.run(asked, job_id, submit, state=REQUEUED) + 1)
            elif kind < 0.027 and left > 1:
                tasks = 2
                for offset in range(tasks):
                    self.run(asked, job_id + offset, submit, het=(job_id, offset))
            else:
                self.run(asked, job_id, submit)
                if not sample and done > 0.5 and asked.gpus:
                    sample = job_id
            job_id += tasks or 1
        for table in (self.jobs, self.steps, self.pauses):
            table.flush()
        print(f"JOB={sample}\nJOBS={self.jobs.count}\nSTEPS={self.steps.count}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lab", help="the folder of a lab that is up, with ACCOUNTING=local or remote")
    parser.add_argument("cluster")
    parser.add_argument("jobs", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--year", type=int, default=2026)
    given = parser.parse_args()
    lab, cluster, new_year = Lab(given.lab), given.cluster, calendar.timegm((given.year, 1, 1, 0, 0, 0))
    if not cluster.isalnum():
        parser.error("the cluster's name must be letters and digits")
    directory = Directory.create(lab, cluster)
    with subprocess.Popen(lab.client, stdin=subprocess.PIPE, text=True) as client:
        assert client.stdin
        client.stdin.write("USE slurm_acct_db; SET sql_mode = '';\n")
        History(random.Random(given.seed), directory, client.stdin, cluster).year(given.jobs, new_year)
    assert client.returncode == 0, "the database refused the history"
    # The event gives the cluster a size, and last_ran keeps slurmdbd from rolling up the year unasked.
    size = f"1={NODES * 64},2={NODES * 512000},4={NODES},5={NODES * 300},{directory.gres['gpu']}={NODES * 4}"
    lab.sql(f"""
        TRUNCATE {cluster}_event_table;
        INSERT INTO {cluster}_event_table (time_start, time_end, node_name, cluster_nodes, reason, tres)
        VALUES ({new_year}, 0, '', 'n[0000-{NODES - 1}]', 'Cluster Registered TRES', '{size}');
        TRUNCATE {cluster}_last_ran_table;
        INSERT INTO {cluster}_last_ran_table (hourly_rollup, daily_rollup, monthly_rollup)
        VALUES (UNIX_TIMESTAMP(), UNIX_TIMESTAMP(), UNIX_TIMESTAMP());
        ANALYZE TABLE {cluster}_job_table, {cluster}_step_table""")


if __name__ == "__main__":
    main()
