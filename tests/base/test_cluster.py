"""A real Dask scheduler and two worker processes on loopback give what one process gives."""

import subprocess
import sys
import threading
from contextlib import ExitStack

import polars as pl
import pytest
from conftest import make_blobs
from distributed import Client
from live import PATIENCE_S, eventually, free_port

import coilwarden
from coilwarden import InputError
from coilwarden.simulator.capture import simulate_frames, write_capture


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    address, folder = f"tcp://127.0.0.1:{free_port()}", tmp_path_factory.mktemp("cluster")
    with ExitStack() as stack:

        def start(*arguments):
            local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *local], cwd=folder, stderr=subprocess.DEVNULL
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", address.rpartition(":")[2])
        workers = {name: start("worker", address, "--nthreads", "1", "--no-nanny", "--name", name) for name in "ab"}
        client = stack.enter_context(Client(address, timeout=PATIENCE_S, set_as_default=False))
        client.wait_for_workers(2, PATIENCE_S)
        yield address, client, workers


@pytest.fixture(scope="module")
def sensors(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("sensor") for _ in range(3)]
    for seed, folder in enumerate(folders):
        frames = list(simulate_frames(900, seed, attack_every_s=60, start_s=1.8e9 + 10_000 * seed))
        write_capture(frames[:1001], folder / "b.pcap")
        write_capture(frames[1001:], folder / "a.pcap")
    return folders


def test_each_sensors_captures(cluster, sensors, simulated, tmp_path):
    for name, address in (("here", None), ("there", cluster[0])):
        coilwarden.extract(
            sensors, flows=tmp_path / f"{name}.parquet", messages=tmp_path / f"{name}.csv", cluster=address
        )
    singly = [coilwarden.extract(folder) for folder in sensors]
    assert pl.read_parquet(tmp_path / "there.parquet").equals(pl.concat(each.flows for each in singly))
    assert pl.read_parquet(tmp_path / "there.parquet").equals(pl.read_parquet(tmp_path / "here.parquet"))
    assert (tmp_path / "there.csv").read_text() == (tmp_path / "here.csv").read_text()
    here, there = (
        coilwarden.detect(sensors, simulated / "plant.model", keep_scores=True, cluster=each)
        for each in (None, cluster[0])
    )
    assert (there.incidents, there.inventory, there.tally.rows) == (here.incidents, here.inventory, here.tally.rows)
    assert (there.scores.equals(here.scores), there.scores["row"][-1]) == (
        True,
        sum(len(each.messages) for each in singly),
    )


def test_files_and_row_groups(cluster, blob_model, tmp_path, monkeypatch):
    monkeypatch.setattr("coilwarden.tables.sources.PIECE_ROWS", 700)
    monkeypatch.chdir(tmp_path)
    make_blobs(2000, 1).write_parquet("a.parquet")
    make_blobs(500, 2).write_csv("b.csv")
    there = coilwarden.detect(["a.parquet", "b.csv"], blob_model, scores="scores.parquet", cluster=cluster[0])
    monkeypatch.setattr("coilwarden.tables.sources.PIECE_ROWS", 10**6)
    whole = coilwarden.detect(pl.concat([make_blobs(2000, 1), make_blobs(500, 2)]), blob_model)
    assert pl.read_parquet("scores.parquet").equals(whole.scores)
    assert there.results[0].findings == whole.results[0].findings
    assert [(each.count, each.rows) for each in there.incidents] == [
        (each.count, each.rows) for each in whole.incidents
    ]


def test_folds_and_seeds_survive_a_worker_that_is_killed(cluster, blobs):
    address, client, workers = cluster

    def kill_a_busy_one():
        busy = eventually(lambda: [worker for worker, tasks in client.processing().items() if tasks])
        workers[client.scheduler_info()["workers"][busy[0]]["name"]].kill()

    options = {"detector": ["trees", "baseline"], "folds": 3, "seeds": 2}
    (killer := threading.Thread(target=kill_a_busy_one)).start()
    there = coilwarden.evaluate(blobs, cluster=address, **options)
    killer.join()
    eventually(lambda: len(client.scheduler_info()["workers"]) == 1)
    assert there.predictions.equals(coilwarden.evaluate(blobs, **options).predictions)


def test_no_scheduler_is_one_message(sensors, monkeypatch):
    monkeypatch.setattr("coilwarden.base.workers.CONNECT_S", 0.3)
    with pytest.raises(InputError, match="no Dask scheduler answers"):
        coilwarden.extract(sensors, cluster=f"tcp://127.0.0.1:{free_port()}")
