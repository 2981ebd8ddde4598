"""Real worker processes, on this machine and behind a Dask scheduler on its loopback address."""

import multiprocessing
import os
import socket
import subprocess
import sys
import threading
import time

import dask
import psutil
import pytest
from distributed import LocalCluster

from lesioncad.cli.batch.executors import run_in_process_pool
from Testing.cli.scans import read_csv_rows, run_cli
from Testing.cli.work import exit_if_requested, get_thread_limit

CASE_COUNT = 8


@pytest.fixture
def table_path(tmp_path, lung_file):
    lines = [f"{number},nodule,lung.nrrd,-12.5 0 0,mem" for number in range(CASE_COUNT)]
    (tmp_path / "cases.csv").write_text("\n".join(["id,task,input,point,method", *lines]))
    return tmp_path / "cases.csv"


def read_result_times(output_directory):
    return {file: file.stat().st_mtime_ns for file in output_directory.glob("*/result.json")}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_worker_crash_fails_only_item_that_always_crashes(tmp_path):
    items = [tmp_path / name for name in ("a", "once", "always", "b", "c")]
    finished = {item.name: result for item, result in run_in_process_pool(exit_if_requested, items, 2)}
    assert finished == {"a": "a", "once": "once", "always": None, "b": "b", "c": "c"}


def test_exception_stops_running_workers():
    with pytest.raises(ValueError, match="non-negative"):
        list(run_in_process_pool(time.sleep, [-1, 600], 2))
    assert not multiprocessing.active_children()


def test_thread_limit_divides_cores_among_workers(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("lesioncad.cli.batch.executors.count_usable_cores", lambda: 8)
    assert [limit for _, limit in run_in_process_pool(get_thread_limit, [1, 2], 4)] == ["4", "4"]
    assert "OMP_NUM_THREADS" not in os.environ


def test_killed_batch_resumes_without_orphaned_workers(table_path, tmp_path):
    output_directory = tmp_path / "out"
    with subprocess.Popen(
        [sys.executable, "-m", "lesioncad", "batch", table_path, "-o", output_directory, "--workers=1"]
    ) as process:
        wait_until(lambda: len(read_result_times(output_directory)) >= 2)
        workers = psutil.Process(process.pid).children()
        process.kill()
    wait_until(lambda: all(map(has_exited, workers)))
    before = read_result_times(output_directory)
    assert len(before) < CASE_COUNT
    assert run_cli("batch", table_path, "-o", output_directory, "--workers 1") == 0
    assert len(read_result_times(output_directory)) == CASE_COUNT
    assert before.items() <= read_result_times(output_directory).items()


def test_cluster_finishes_although_worker_is_killed(table_path, tmp_path):
    output_directory, killed_at = tmp_path / "out", []
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, local_directory=tmp_path, **loopback) as cluster:

        def kill_busy_worker():
            wait_until(lambda: read_result_times(output_directory))
            busy = max(cluster.scheduler.workers.values(), key=lambda worker: len(worker.processing))
            psutil.Process(cluster.workers[busy.name].pid).kill()
            killed_at.append(len(read_result_times(output_directory)))

        killer = threading.Thread(target=kill_busy_worker)
        killer.start()
        status = run_cli("batch", table_path, "-o", output_directory, "--scheduler", cluster.scheduler_address)
        killer.join()
    assert status == 0
    assert killed_at[0] < CASE_COUNT
    assert [row["lesions"] for row in read_csv_rows(output_directory / "summary.csv")] == ["1"] * CASE_COUNT


def test_unreachable_scheduler_is_named(table_path, tmp_path, capsys):
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        closed.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*closed.getsockname())
        assert run_cli("batch", table_path, "-o", tmp_path / "out", "--scheduler", address) == 2
    assert f"No Dask scheduler answers at {address}" in capsys.readouterr().err
