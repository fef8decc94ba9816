"""A real Dask scheduler on loopback, with workers in processes of their own."""

import socket
import subprocess
import sys
import threading
import time

import numpy as np
import polars as pl
import pytest
from oracles.panels import contents

from populace import DataError, InputError, read_panel
from populace.runtime import parallel
from populace.tables import counting

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=0, protocol="tcp://", silence_logs=50, **options) as cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--no-nanny"]
        command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command += ["--local-directory", tmp_path_factory.mktemp("workers")]
        cluster.children = [subprocess.Popen([*command, "--name", name], stderr=subprocess.DEVNULL) for name in "ab"]
        try:
            cluster.wait_for_workers(2, timeout=120)
            yield cluster
        finally:
            for child in cluster.children:
                child.kill()
                child.wait()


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


def test_the_answer_survives_a_worker_killed_midway(cluster, files, monkeypatch):
    expected = read_panel(files, where="agent != 7")
    monkeypatch.setattr(counting, "PILE_ROWS", 2000)
    unfinished, done = [], threading.Event()

    def kill_a_worker_that_holds_dealt_rows():
        while not done.is_set() and not unfinished:
            tasks = [task for task in cluster.scheduler.tasks.copy().values() if "deal" in str(task.key)]
            if holders := [worker.name for task in tasks for worker in tuple(task.who_has or ())]:
                cluster.children["ab".index(holders[0])].kill()
                unfinished.append(sum(task.state != "memory" for task in tasks))
            time.sleep(0.001)

    killer = threading.Thread(target=kill_a_worker_that_holds_dealt_rows)
    killer.start()
    try:
        panel = read_panel(files, where="agent != 7", scheduler=cluster.scheduler_address)
    finally:
        done.set()
        killer.join()
    assert unfinished and len(cluster.scheduler.workers) == 1
    assert (contents(panel), panel.notes) == (contents(expected), expected.notes)


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setattr(parallel, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed, pytest.raises(InputError, match="Could not reach a Dask scheduler"):
        closed.bind(("127.0.0.1", 0))
        list(parallel.parallel_map(len, ["a"], scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}"))
