"""`tacho stats` gives what DuckDB computes from the data set of `tacho batch --with export`."""

import contextlib
import io
import json
import os
import shutil
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

import duckdb
import pandas

from .harness import RECORDER, ROOT, TACHO, InScratch, examples, run, simulate

# Each key of `stats`, and the same in SQL.
GROUPINGS: list[dict[str, str]] = [
    {},
    {"tag.build": "tags['build']"},
    {"day": "day::VARCHAR", "host.board": "host_board", "tag.build": "tags['build']"},
]
VALUES = {
    "cpu.total_s": "cpu_total_s",
    "memory.peak_rss_bytes": "memory_peak_rss_bytes",
    "phases.decode.p95_s": "(SELECT max(p95_s) FROM phases p WHERE p.run_id = runs.run_id"
    " AND name = 'decode')",
    "markers.counts.frames.per_s": "(summary ->> '$.markers.counts.frames.per_s')::DOUBLE",
    "npu_jobs.count": "(SELECT nullif(count(*), 0) FROM npu_jobs j WHERE j.run_id = runs.run_id)",
}
VALUE_FIELDS = {
    "count": "count(x)",
    "missing": "count(*) - count(x)",
    "mean": "avg(x)",
    "min": "min(x)",
    "max": "max(x)",
    "p50": "median(x)",
    "p95": "quantile_cont(x, 0.95)",
    "stddev": "stddev_samp(x)",
}
LATENCY_FIELDS = {
    "count": "count(x)",
    "p50_s": "quantile_disc(x, 0.5)",
    "p95_s": "quantile_disc(x, 0.95)",
    "p99_s": "quantile_disc(x, 0.99)",
    "max_s": "max(x)",
}
PHASES = ["decode", "inference"]
UNFINISHED = 'printf "begin decode\\nend decode\\nbegin decode\\n" >>"$TACHO_MARKS"; exit 3'


def connect(results: str | Path) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect()
    database.execute(Path(results, "views.sql").read_text())
    return database


def stats(path: str, *options: str) -> Any:
    return json.loads(run(TACHO, "stats", path, "--json", *options))


class AgainstDuckDB(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        """Makes runs of very different sizes, so that a mean of percentiles would be far off."""
        cls.enterClassContext(
            contextlib.chdir(cls.enterClassContext(tempfile.TemporaryDirectory()))
        )
        workload = [sys.executable, str(ROOT / "fixtures/workloads/frames.py")]
        runs = [(9, 500, 2), (9, 37, 20), (9, 3, 50), (10, 100, 5), (10, 20, 9), (11, 1, 5)]
        for seed, (build, frames, median_ms) in enumerate(runs):
            options = ["-o", f"captures/{seed}.tacho", "--tag", f"build={build}"]
            run(RECORDER, *options, "--", *workload, str(frames), str(median_ms), str(seed))
        record = '"$0" -o captures/failed.tacho --tag build=10 -- sh -c "$1"; test $? = 3'
        run("sh", "-c", record, RECORDER, UNFINISHED)
        simulate("captures/board", "--count", "2", "--npu-jobs", "--tag", "build=9")
        simulate("captures/untagged.tacho")
        run(TACHO, "batch", "captures", "-o", "results", "--with", "export")

    def assert_equal_groups(
        self, actual: dict[Any, Any], by: list[str], fields: dict[str, str], rows: str
    ) -> None:
        """`rows` is a query for the columns of `runs` and the value `x`."""
        query = f"SELECT {', '.join([*by, *fields.values()])} FROM ({rows}) GROUP BY ALL"
        expected = {
            row[: len(by)]: row[len(by) :] for row in connect("results").sql(query).fetchall()
        }
        self.assertEqual(set(actual), set(expected))
        for group, numbers in expected.items():
            for field, number in zip(fields, numbers, strict=True):
                delta = abs(number or 0) * 1e-9
                self.assertAlmostEqual(actual[group][field], number, None, (group, field), delta)

    def test_values_and_pooled_latency_from_captures_and_from_results(self) -> None:
        for by in GROUPINGS:
            options = [f"--by={key}" for key in by] + [f"--value={key}" for key in VALUES]
            options += [f"--latency={phase}" for phase in PHASES]
            result, columns = stats("captures", *options), list(by.values())
            self.assertEqual(result, stats("results", *options))
            groups = {tuple(group["by"].values()): group for group in result["groups"]}
            counts = {
                "runs": "count(*)",
                "failed_runs": "count_if(failed)",
                "simulated_runs": "count_if(simulated)",
            }
            self.assert_equal_groups(groups, columns, counts, "FROM runs")
            for key, value in VALUES.items():
                with self.subTest(by=by, key=key):
                    actual = {labels: group["values"][key] for labels, group in groups.items()}
                    rows = f"SELECT *, ({value})::DOUBLE AS x FROM runs"
                    self.assert_equal_groups(actual, columns, VALUE_FIELDS, rows)
            for phase in PHASES:
                with self.subTest(by=by, phase=phase):
                    actual = {labels: group["latency"][phase] for labels, group in groups.items()}
                    lengths = (
                        f"SELECT run_id, duration_s AS x FROM latencies WHERE phase = '{phase}'"
                    )
                    rows = f"FROM runs LEFT JOIN ({lengths}) USING (run_id)"
                    self.assert_equal_groups(actual, columns, LATENCY_FIELDS, rows)

    def test_the_query_in_the_manual_equals_the_csv(self) -> None:
        options = ["--by", "tag.build", "--latency", "decode", "--format", "csv"]
        table = pandas.read_csv(io.StringIO(run(TACHO, "stats", "results", *options)), dtype=str)
        columns = ["tag.build", "latency.decode.count", "latency.decode.p95_s"]
        expected = connect("results").sql(examples("stats.md", "sql")[0]).fetchall()
        self.assertEqual([row[:2] for row in expected], [("9", 540), ("10", 121), ("11", 1)])
        self.assertEqual(
            table[columns].dropna().values.tolist(), [list(map(str, it)) for it in expected]
        )

    def test_a_partition_holds_what_export_writes(self) -> None:
        capture, database = "captures/board/run-0001.tacho", connect("results")
        run(TACHO, "export", capture, "-o", "alone")
        tables = sorted(file.stem for file in Path("alone").iterdir())
        self.assertEqual(sorted(os.listdir("results/tables")), tables)
        run_id = f"(SELECT run_id FROM runs WHERE capture = '{capture}')"
        for table in tables:
            rows = f"SELECT * EXCLUDE (run_id) FROM {table} WHERE run_id = {run_id} ORDER BY ALL"
            alone = duckdb.sql(f"FROM 'alone/{table}.parquet' ORDER BY ALL")
            self.assertEqual(database.sql(rows).fetchall(), alone.fetchall(), table)
        self.assertEqual(pandas.read_parquet("results/tables/tasks")["run_id"].nunique(), 10)


class Folders(InScratch):
    def test_the_views_work_from_anywhere_and_after_a_move(self) -> None:
        simulate("run.tacho")
        awkward, query = "it's [a]*?\n.x", "SELECT capture FROM runs"
        run(TACHO, "batch", "run.tacho", "-o", awkward, "--with", "export")
        shutil.copytree(awkward, "it's a12\n.x")
        self.assertEqual(connect(awkward).sql(query).fetchall(), [("run.tacho",)])

        # The tables of the current folder are not mistaken for those of another.
        shutil.copy("run.tacho", "other.tacho")
        run(TACHO, "batch", "other.tacho", "-o", "other", "--with", "export")
        with contextlib.chdir("other"):
            self.assertEqual(connect(f"../{awkward}").sql(query).fetchall(), [("run.tacho",)])

        os.rename(awkward, "moved")
        with contextlib.chdir("moved"):
            self.assertEqual(connect(".").sql(query).fetchall(), [("run.tacho",)])
        run(TACHO, "batch", "--index-only", "-o", "moved")
        self.assertEqual(connect("moved").sql(query).fetchall(), [("run.tacho",)])

    def test_a_batch_of_the_first_release_is_charted_and_gains_latency_on_a_rerun(self) -> None:
        shutil.copytree(ROOT / "fixtures/releases/881ab9b", ".", dirs_exist_ok=True)
        run(TACHO, "batch", "--index-only", "-o", "batch")
        page, advice = Path("batch/index.html"), "Some latencies are not charted"
        self.assertIn("Throughput of frames", page.read_text())
        self.assertIn(advice, page.read_text())

        run(TACHO, "batch", "captures", "-o", "batch")
        self.assertIn("p95 latency of step", page.read_text())
        self.assertNotIn(advice, page.read_text())
        self.assertEqual(stats("batch", "--latency=step"), stats("captures", "--latency=step"))
