"""DuckDB, pandas and a spreadsheet read what `tacho export` writes."""

import csv
import json
import re
import sys
from pathlib import Path
from typing import Any

import duckdb
import pandas
from pandas.testing import assert_frame_equal

from .harness import RECORDER, ROOT, TACHO, InScratch, examples, run, simulate

TABLES = ["samples", "tasks", "entities", "phases", "phase_runs", "marks", "findings", "run"]
TABLES += ["waits", "functions", "npu_jobs", "npu_calls"]
FORMULA = "=1+1"
WORKLOAD = f"""
import os, time
with open("/proc/self/comm", "w") as name:
    name.write("{FORMULA}")
with open(os.environ["TACHO_MARKS"], "a", buffering=1) as marks:
    for _ in range(3):
        print("begin decode", file=marks)
        held = b"x" * 30_000_000
        until = time.process_time() + 0.1
        while time.process_time() < until:
            pass
        print("count tokens 5", "mark spun", sep="\\n", file=marks)
        print("end decode", file=marks)
"""


def lookup(summary: Any, key: str) -> Any:
    """Returns the value of a key such as `npu.cores[0].mean_pct`."""
    for step in re.findall(r"[^.\[\]]+", key):
        summary = summary[int(step) if step.isdecimal() else step]
    return summary


def record() -> None:
    board = ROOT / "fixtures/boards/rk3588"
    run(RECORDER, "-o", "run.tacho", "--sysroot", board, "--", sys.executable, "-c", WORKLOAD)


class Export(InScratch):
    def assert_manual_queries_match_summary(self, file_format: str, *selection: str) -> None:
        run(TACHO, "export", "run.tacho", "-o", "out", "--format", file_format, *selection)
        summary = json.loads(run(TACHO, "summary", "run.tacho", "--format", "json", *selection))
        figures: list[tuple[str, float]] = []
        for query in examples("export.md", "sql"):
            result = duckdb.sql(query.replace(".parquet", f".{file_format}"))
            figures += zip(result.columns, result.fetchall()[0], strict=True)
        if file_format == "parquet":
            names: dict[str, Any] = {}
            exec("\n".join(examples("export.md", "python")), names)
            figures += names["figures"].items()
        if "decode" not in summary["phases"]:
            figures = [figure for figure in figures if not figure[0].startswith("phases.")]
        self.assertGreaterEqual(len(figures), 8)
        for key, value in figures:
            with self.subTest(file_format=file_format, key=key):
                expected = lookup(summary, key)
                self.assertAlmostEqual(value, expected, delta=1e-5 + 1e-9 * expected)

    def test_each_format_matches_the_summary_of_a_real_run(self) -> None:
        record()
        for file_format in ["parquet", "csv", "jsonl"]:
            self.assert_manual_queries_match_summary(file_format)
        self.assertEqual(list(pandas.read_parquet("out/phases.parquet")["count"]), [3])
        self.assert_manual_queries_match_summary("parquet", "--phase", "decode")

    def test_many_segments_and_a_window_match_the_summary(self) -> None:
        simulate("run.tacho", "-d", "130s", "--scenario", "throttling")
        self.assert_manual_queries_match_summary("parquet")
        self.assert_manual_queries_match_summary("parquet", "--from", "55.55", "--to", "70.25")

    def test_the_formats_hold_the_same_tables_and_the_manual_names_each_column(self) -> None:
        record()
        for file_format in ["parquet", "csv", "jsonl"]:
            run(TACHO, "export", "run.tacho", "-o", ".", "--format", file_format)
        self.assertCountEqual([path.stem for path in Path().glob("*.csv")], TABLES)
        manual = (ROOT / "docs/reference/export.md").read_text()
        for table in TABLES:
            typed = pandas.read_parquet(f"{table}.parquet")
            self.assertEqual([name for name in typed if f"`{name}`" not in manual], [])
            self.assertTrue(typed["simulated"].all())
            types = dict(typed.dtypes)
            quoted = pandas.read_csv(f"{table}.csv", dtype=types)
            for name in quoted.select_dtypes("str"):
                quoted[name] = quoted[name].str.removeprefix("'")
            # pandas reads empty text in a CSV file as null, even in quotes.
            assert_frame_equal(quoted, typed.mask(typed == ""))
            lines = map(json.loads, Path(f"{table}.jsonl").read_text().splitlines())
            assert_frame_equal(pandas.DataFrame(lines, columns=typed.columns).astype(types), typed)

    def test_a_formula_stays_text_in_a_spreadsheet(self) -> None:
        def names_in_spreadsheet(path: str) -> set[str]:
            run("ssconvert", "--recalc", path, "shown.csv")
            with open("shown.csv", newline="") as shown:
                return {row["name"] for row in csv.DictReader(shown)}

        record()
        run(TACHO, "export", "run.tacho", "-o", ".", "--format", "csv")
        self.assertEqual(names_in_spreadsheet("tasks.csv"), {FORMULA})
        # As a control, an unescaped formula is evaluated.
        Path("bare.csv").write_text(Path("tasks.csv").read_text().replace("'=", "="))
        self.assertEqual(names_in_spreadsheet("bare.csv"), {"2"})
        run(TACHO, "export", "run.tacho", "-o", ".")
        self.assertEqual(set(pandas.read_parquet("tasks.parquet")["name"]), {FORMULA})
