"""A real Dask scheduler on loopback, with workers in processes of their own."""

import socket
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest
from oracles.panels import contents

from populace import DataError, InputError, read_panel
from populace.experiments import bandits
from populace.runtime import parallel
from populace.tables import counting

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def scheduler():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=0, protocol="tcp://", silence_logs=50, **options) as cluster:
        cluster.children = {}
        try:
            yield cluster
        finally:
            for child in cluster.children.values():
                child.kill()
                child.wait()


@pytest.fixture
def cluster(scheduler, tmp_path_factory):
    """The scheduler with two workers, whichever an earlier test killed."""
    command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address, "--no-nanny"]
    command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command += ["--local-directory", tmp_path_factory.mktemp("workers")]
    for _ in range(2 - sum(child.poll() is None for child in scheduler.children.values())):
        name = f"worker-{len(scheduler.children)}"
        scheduler.children[name] = subprocess.Popen([*command, "--name", name], stderr=subprocess.DEVNULL)
    scheduler.wait_for_workers(2, timeout=120)
    return scheduler


@contextmanager
def losing_a_worker(cluster, during):
    """Kill the first worker to finish a task with `during` in its name, before the scheduler hands out more."""
    killed = []

    class Killer(distributed.SchedulerPlugin):
        name = "killer"

        def transition(self, key, start, finish, *args, worker=None, **details):
            if finish == "memory" and during in str(key) and not killed:
                child = cluster.children[cluster.scheduler.workers[worker].name]
                child.kill()
                child.wait()
                killed.append(worker)

    cluster.scheduler.add_plugin(Killer())
    try:
        yield
    finally:
        cluster.scheduler.remove_plugin("killer")
    assert killed and len(cluster.scheduler.workers) == 1


@pytest.fixture
def files(tmp_path):
    """One file a period, so that every agent's rows must be brought together."""
    random = np.random.default_rng(0)
    for period in range(8):
        agents = random.permutation(3000)[:2500]
        frame = pl.DataFrame({"agent": agents, "time": period, "state": random.choice(list("abc"), 2500)})
        frame.with_columns(action=random.integers(2, size=2500)).write_parquet(tmp_path / f"{period}.parquet")
    return tmp_path


def test_a_map_keeps_its_order_and_its_jobs_whole(cluster):
    jobs = [(len, "abc"), [1, 2, 3], ()]
    assert list(parallel.parallel_map(len, jobs, scheduler=cluster.scheduler_address)) == [2, 3, 0]


def test_bad_input_on_a_worker_is_reported_as_it_is_here(cluster, files):
    (files / "again.parquet").write_bytes((files / "3.parquet").read_bytes())
    with pytest.raises(DataError, match="has 2 rows for time 3"):
        read_panel(files, scheduler=cluster.scheduler_address)


def test_counts_survive_a_worker_killed_midway(cluster, files, monkeypatch):
    expected = read_panel(files, where="agent != 7")
    monkeypatch.setattr(counting, "PILE_ROWS", 2000)
    with losing_a_worker(cluster, "deal"):
        panel = read_panel(files, where="agent != 7", scheduler=cluster.scheduler_address)
    assert (contents(panel), panel.notes) == (contents(expected), expected.notes)


def test_bootstrap_errors_survive_a_worker_killed_midway(cluster, files, cli):
    command = ["fit", files, "--reward", "action", "--errors", "bootstrap", "--draws", "20", "--no-checks", "--json"]
    (expected,) = cli(*command).json["coefficients"]
    with losing_a_worker(cluster, "reweighted"):
        (term,) = cli(*command, "--scheduler", cluster.scheduler_address).json["coefficients"]
    assert expected["std_error"] > 0
    assert [term["estimate"], term["std_error"]] == pytest.approx([expected["estimate"], expected["std_error"]], 1e-9)


def test_an_experiment_survives_a_worker_killed_midway(cluster, cli, tmp_path, monkeypatch):
    runs = [run for run in bandits.runs(quick=True) if run.arguments["method"] == "linucb" and "task" in run.arguments]
    runs = [run._replace(arguments=run.arguments | {"seed": seed}) for run in runs for seed in range(3)]
    monkeypatch.setattr(bandits, "runs", lambda quick: runs)
    monkeypatch.setattr(bandits, "draw", lambda records, folder: [])

    def regrets(folder, *more):
        rows = cli("reproduce", "bandits", "--quick", "--out", tmp_path / folder, *more, "--json").json["rows"]
        return [row for row in rows if row["measure"] == "regret"]

    with losing_a_worker(cluster, "execute"):
        spread = regrets("there", "--scheduler", cluster.scheduler_address)
    assert spread and spread == regrets("here")


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setattr(parallel, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed, pytest.raises(InputError, match="Could not reach a Dask scheduler"):
        closed.bind(("127.0.0.1", 0))
        list(parallel.parallel_map(len, ["a"], scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}"))
