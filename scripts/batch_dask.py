"""Runs `tacho batch` as shards on a Dask cluster.

All other arguments go to `tacho batch`. Each worker must see the captures, the output folder and
this working folder at the same paths.
"""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from distributed import Client, KilledWorker, LocalCluster, as_completed

# With several shards for each thread, a slow or lost shard causes little delay.
SHARDS_PER_THREAD = 4
RETRIES = 2
ERROR_STATUS = 2


def run_shard(command: list[str], folder: str) -> subprocess.CompletedProcess[str]:
    """Runs on a worker. A retry is safe, because it keeps the results of the first attempt."""
    # Dask counts a task as one thread. An explicit --jobs overrides this.
    env = {**os.environ, "RAYON_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, encoding="utf-8")
    if done.returncode < 0:
        raise ChildProcessError(f"tacho was killed by signal {-done.returncode}")
    return done


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("expected a whole number of at least 1")
    return int(text)


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        prog="batch-dask",
        usage="%(prog)s [OPTIONS] PATH... -o DIR [OPTIONS OF TACHO BATCH]",
        description=__doc__,
        allow_abbrev=False,
    )
    cluster = parser.add_mutually_exclusive_group()
    cluster.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="the Dask scheduler to use; default: start a local cluster",
    )
    cluster.add_argument(
        "--workers",
        type=positive_integer,
        metavar="N",
        help="number of workers in the local cluster; default: one per core",
    )
    parser.add_argument(
        "--shards",
        type=positive_integer,
        metavar="N",
        help=f"number of shards; default: {SHARDS_PER_THREAD} per thread",
    )
    parser.add_argument(
        "--tacho",
        default="tacho",
        metavar="PROGRAM",
        help="name or path of the analyzer on the workers",
    )
    options, rest = parser.parse_known_args()
    if not rest:
        parser.error("name the captures, and the output folder with -o")
    if any(argument.split("=")[0] == "--shard" for argument in rest):
        parser.error("--shard is set for each task: give their number with --shards")
    if not options.scheduler and not shutil.which(options.tacho):
        parser.error(f"cannot find {options.tacho}: put it on PATH, or name it with --tacho")
    return options, rest


@contextmanager
def connect(scheduler: str | None, workers: int | None) -> Iterator[Client]:
    if scheduler:
        with Client(scheduler) as client:
            yield client
        return
    # Dask runs any code that it is sent, so nothing listens beyond this machine.
    with (
        LocalCluster(
            n_workers=workers or os.cpu_count(),
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def run_all(client: Client, tacho: str, arguments: list[str], count: int) -> int:
    """Returns the worst exit status of the shards."""
    shards = {}
    for shard in (f"{number}/{count}" for number in range(1, count + 1)):
        command = [tacho, "batch", "--shard", shard, *arguments]
        task = client.submit(run_shard, command, str(Path.cwd()), pure=False, retries=RETRIES)
        shards[task] = shard
    status, printed = 0, set()
    for task in as_completed(shards):
        try:
            done = task.result()
        except (OSError, KilledWorker) as error:
            print(f"batch-dask: shard {shards[task]} failed: {error}", file=sys.stderr)
            status = max(status, ERROR_STATUS)
            continue
        status = max(status, done.returncode)
        # Every shard reports the same bad option or path, so each message is printed once.
        for line in done.stderr.splitlines():
            if line not in printed:
                printed.add(line)
                print(line, file=sys.stderr)
        if done.stdout:
            print(f"shard {shards[task]}: {done.stdout}", end="", flush=True)
    return status


def main() -> int:
    options, arguments = parse_arguments()
    try:
        with connect(options.scheduler, options.workers) as client:
            threads = max(1, sum(client.nthreads().values()))
            count = options.shards or SHARDS_PER_THREAD * threads
            return run_all(client, options.tacho, arguments, count)
    except (OSError, ValueError) as error:
        print(f"batch-dask: {error}", file=sys.stderr)
        return ERROR_STATUS


if __name__ == "__main__":
    sys.exit(main())
