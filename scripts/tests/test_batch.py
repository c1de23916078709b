"""A sharded or interrupted batch gives the same rows as one uninterrupted batch."""

import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import pandas
from distributed import LocalCluster

from .harness import RECORDER, ROOT, TACHO, InScratch, examples, run, simulate

RUNS = 9
EXPORT = "--with=export"
BATCH_DASK = ROOT / "scripts/batch-dask"
# This script replaces tacho. The first shard writes its worker's pid, and waits for it to die.
STALLING_TACHO = f"""#!/bin/sh
if mkdir chosen 2>/dev/null; then
  echo $PPID > chosen/draft && mv chosen/draft chosen/worker
  while kill -0 $PPID 2>/dev/null; do sleep 0.05; done
  exit 1
fi
exec '{TACHO}' "$@"
"""


def rows(folder: str) -> list[Any]:
    return list(duckdb.sql(f"FROM '{folder}/runs/*.parquet' ORDER BY capture").fetchall())


def data_set(folder: str) -> dict[str, list[Any]]:
    """Returns a digest of each run's rows in each table, as read through the views."""
    database = duckdb.connect().execute(Path(folder, "views.sql").read_text())
    query = "SELECT run_id, count(*), sum(hash(t)) FROM {} t GROUP BY run_id ORDER BY run_id"
    return {it: database.sql(query.format(it)).fetchall() for it in os.listdir(f"{folder}/tables")}


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.002)


class Batch(InScratch):
    def setUp(self) -> None:
        """Makes dissimilar captures: simulated boards, and a real untagged one of the system."""
        super().setUp()
        simulate("captures/board", "--count", str(RUNS - 1), "--tag", "commit=a1")
        run(RECORDER, "--once", "-o", "captures/system.tacho")
        run(TACHO, "batch", "captures", "-o", "results", EXPORT)

    def assert_equals_unsharded_batch(self, folder: str) -> None:
        self.assertEqual(len(rows(folder)), RUNS)
        self.assertEqual(rows(folder), rows("results"))
        self.assertEqual(len(data_set(folder)["samples"]), RUNS)
        self.assertEqual(data_set(folder), data_set("results"))
        self.assertEqual(*(Path(it, "index.html").read_text() for it in [folder, "results"]))

    def test_each_row_has_its_summary_and_all_files_have_one_schema(self) -> None:
        files = list(Path("results/runs").iterdir())
        schemas = {str(duckdb.sql(f"DESCRIBE FROM '{file}'").fetchall()) for file in files}
        self.assertEqual((len(files), len(schemas)), (RUNS, 1))
        runs = pandas.read_parquet("results/runs").set_index("capture").sort_index()
        for capture, row in runs.iloc[[0, -1]].iterrows():
            summary = json.loads(run(TACHO, "summary", capture, "--format", "json"))
            self.assertEqual(json.loads(row["summary"]), summary)
            self.assertEqual(row["simulated"], summary["capture"]["simulated"])
            for column, value in row.items():
                section, _, key = column.partition("_")
                if section in {"cpu", "memory", "io", "system", "recorder"}:
                    self.assertEqual(None if pandas.isna(value) else value, summary[section][key])
        by_commit = duckdb.sql(examples("batch.md", "sql")[0]).fetchall()
        self.assertEqual([row[:2] for row in by_commit], [("a1", RUNS - 1)])
        self.assertAlmostEqual(by_commit[0][2], runs["cpu_total_s"].median())

    def test_the_data_set_answers_the_query_in_the_manual(self) -> None:
        database = duckdb.connect().execute(Path("results/views.sql").read_text())
        peaks = dict(database.sql(examples("batch.md", "sql")[1]).fetchall())
        runs = pandas.read_parquet("results/runs").query("simulated")
        self.assertAlmostEqual(peaks["a1"], runs["thermal_peak_c"].max())

    def test_concurrent_shards_share_a_folder(self) -> None:
        command = [str(TACHO), "batch", "captures", "-o", "shared", EXPORT, "--shard"]
        shards = [subprocess.Popen([*command, f"{k}/3"], stdout=subprocess.PIPE) for k in (1, 2, 3)]
        outputs = [shard.communicate()[0] for shard in shards]
        self.assertEqual([shard.returncode for shard in shards], [0, 0, 0])
        self.assertEqual(sum(int(line.split()[0]) for line in outputs), RUNS)
        self.assert_equals_unsharded_batch("shared")

    def test_shards_from_other_checkouts_are_merged_by_copying(self) -> None:
        for k in (1, 2):
            shutil.copytree("captures", f"runner{k}/captures", copy_function=shutil.copy)
            command = [str(TACHO), "batch", "./captures/", "-o", "out", EXPORT, "--shard", f"{k}/2"]
            subprocess.check_output(command, cwd=f"runner{k}")
            shutil.copytree(f"runner{k}/out", "merged", dirs_exist_ok=True)
            shutil.rmtree(f"runner{k}")
        run(TACHO, "batch", "--index-only", "-o", "merged")
        self.assert_equals_unsharded_batch("merged")
        self.assertIn(f"{RUNS} unchanged", run(TACHO, "batch", "captures", "-o", "merged", EXPORT))

    def test_a_killed_batch_leaves_complete_rows_and_resumes(self) -> None:
        command = [str(TACHO), "batch", "captures", "-o", "killed", EXPORT, "--jobs", "1"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as batch:
            wait_for(lambda: list(Path("killed/runs").glob("*")))
            batch.kill()
        done = rows("killed")
        self.assertLessEqual(set(done), set(rows("results")))
        self.assertEqual(len(os.listdir("killed/runs")), len(done))
        self.assertIn(f", {len(done)} unchanged", run(*command))
        self.assert_equals_unsharded_batch("killed")
        self.assertFalse(Path("killed/.work/drafts").exists())

    def test_dask_loses_no_row_when_one_of_two_workers_dies(self) -> None:
        tacho = Path("stalling-tacho").absolute()
        tacho.write_text(STALLING_TACHO)
        tacho.chmod(0o755)
        with LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs="CRITICAL",
        ) as cluster:
            options = ["--scheduler", cluster.scheduler_address, "--tacho", tacho]
            command = [BATCH_DASK, *options, "captures", "-o", "dask", EXPORT]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as batch:
                wait_for(lambda: Path("chosen/worker").exists() or batch.poll() is not None)
                worker = int(Path("chosen/worker").read_text())
                self.assertIn(worker, [nanny.pid for nanny in cluster.workers.values()])
                os.kill(worker, signal.SIGKILL)
            self.assertEqual(batch.returncode, 0)
        self.assert_equals_unsharded_batch("dask")

    def test_dask_starts_its_own_cluster_and_reports_a_bad_file(self) -> None:
        Path("captures/bad.tacho").write_text("no capture")
        options = ["--workers", "1", "--tacho", str(TACHO), "captures", "-o", "dask"]
        done = subprocess.run([BATCH_DASK, *options], capture_output=True, text=True)
        self.assertEqual((done.returncode, done.stderr.count("bad.tacho")), (1, 1), done.stderr)
        self.assertEqual(rows("dask"), rows("results"))
