#!/usr/bin/env python3
"""Print a capture as JSON lines: one for each segment, and one for each damaged range.

This reader follows docs/reference/format.md and shares no code with the Rust reader, so that a test
can show that the page specifies the format fully. It needs only the zstd command. It holds the
whole file in memory and checks little beyond the checksums, so use tacho for real work.
"""

import argparse
import json
import signal
import struct
import subprocess
import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Json = dict[str, Any]

SKIPPABLE_FRAME = struct.pack("<I", 0x184D2A54)
HEADER_BYTES = 56
STARTS_SEGMENT, ENDS_RECORDING = 1, 2
CALL_KINDS = ("submit", "mem_sync", "rknn_init", "rknn_inputs_set", "rknn_run", "rknn_outputs_get")
CALL_KIND, FAILED, NONBLOCKING, TIMED = 15, 16, 32, 64
FRAME_KINDS = ("native", "python", "kernel", "unknown", "truncated")
SAMPLE_KINDS = ("native", "python")
PYTHON, BLOCKED, HOLDS_GIL, RUNNABLE = 1, 2, 4, 8


class UnreadableCapture(Exception):
    """The capture cannot be read any further."""


@dataclass
class Chunk:
    start: int
    end: int
    flags: int
    recording: int
    sequence: int
    sealed_us: int
    frame: bytes

    def follows(self, last: "Chunk") -> bool:
        expected = (last.end, last.recording, last.sequence + 1)
        return (self.start, self.recording, self.sequence) == expected


def chunk_at(data: bytes, start: int) -> Chunk | None:
    if data[start : start + 4] != SKIPPABLE_FRAME:
        return None
    length = 8 + int.from_bytes(data[start + 4 : start + 8], "little")
    header = data[start : start + min(length, 256)]
    if len(header) != length or zlib.crc32(header[:-4]) != int.from_bytes(header[-4:], "little"):
        return None
    version = int.from_bytes(header[12:14], "little")
    if version > 1:
        raise UnreadableCapture(
            f"it is in format version {version}, and this script reads version 1"
        )
    if version != 1 or length != HEADER_BYTES:
        return None
    flags, recording, sequence, sealed_us, stored, _, crc = struct.unpack("<HQQqIII", header[14:52])
    end = start + length + stored
    frame = data[start + length : end]
    if len(frame) != stored or zlib.crc32(frame) != crc:
        return None
    return Chunk(start, end, flags, recording, sequence, sealed_us, frame)


def segments(data: bytes) -> Iterator[list[Chunk]]:
    segment: list[Chunk] = []
    position = 0
    while (magic := data.find(b"tach", position + 8)) >= 0:
        chunk = chunk_at(data, magic - 8)
        position = chunk.end if chunk else magic - 7
        if chunk and chunk.flags & STARTS_SEGMENT:
            if segment:
                yield segment
            segment = [chunk]
        elif chunk and segment and chunk.follows(segment[-1]):
            segment.append(chunk)
    if segment:
        yield segment


def unzigzag(number: int) -> int:
    return -(number + 1) // 2 if number % 2 else number // 2


def wrap(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def text_or_numbers(blob: bytes) -> str | list[int]:
    """Bytes that are not UTF-8 are returned as a list of numbers."""
    try:
        return blob.decode()
    except UnicodeDecodeError:
        return list(blob)


class ByteCursor:
    """Reads LEB128 numbers and bincode fields from a byte string, in order."""

    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    def __bool__(self) -> bool:
        return self.position < len(self.data)

    def take(self, length: int) -> bytes:
        start, self.position = self.position, self.position + length
        if self.position > len(self.data):
            raise UnreadableCapture("a record is cut short")
        return self.data[start : self.position]

    def leb128(self) -> int:
        number = 0
        for shift in range(0, 64, 7):
            byte = self.take(1)[0]
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
        raise UnreadableCapture("a number is too long")

    def uint(self) -> int:
        first = self.take(1)[0]
        if first < 251:
            return first
        return int.from_bytes(self.take({251: 2, 252: 4, 253: 8}[first]), "little")

    def signed(self) -> int:
        return unzigzag(self.uint())

    def optional(self, field: Callable[[], T]) -> T | None:
        return field() if self.uint() else None

    def blob(self) -> bytes:
        return self.take(self.uint())

    def string(self) -> str:
        return self.blob().decode()

    def timed_value(self) -> list[int]:
        return [self.signed(), self.signed()]

    def value(self) -> int | str | list[int]:
        return text_or_numbers(self.blob()) if self.uint() else self.signed()

    def attributes(self) -> Json:
        return {self.string(): self.value() for _ in range(self.uint())}


class Column(ByteCursor):
    """Reads one column of a Stacks or NpuCalls record."""

    last = 0

    def zigzag(self) -> int:
        return unzigzag(self.leb128())

    def delta(self) -> int:
        self.last = wrap(self.last + self.zigzag())
        return self.last

    def name(self) -> bytes:
        return self.take(self.leb128())


class StackDecoder:
    def __init__(self) -> None:
        self.settings: Json = {}
        names = ("modules", "functions", "frames", "stacks", "samples", "thread_names", "losses")
        self.lists: dict[str, list[Any]] = {name: [] for name in names}

    def set_settings(self, body: ByteCursor) -> None:
        self.settings = {
            "native_hz": body.uint(),
            "python_hz": body.uint(),
            "samples_kernel": bool(body.uint()),
        }

    def add(self, body: ByteCursor) -> None:
        columns = [Column(body.blob()) for _ in range(16)]
        self.add_tables(*columns[:8])
        self.add_samples(*columns[8:14])
        threads, losses = columns[14:]
        while threads:
            thread = [threads.zigzag(), threads.zigzag(), text_or_numbers(threads.name())]
            self.lists["thread_names"].append(thread)
        while losses:
            lost = [losses.zigzag(), SAMPLE_KINDS[losses.leb128()], losses.leb128()]
            self.lists["losses"].append(lost)

    def add_tables(self, *columns: Column) -> None:
        modules, names, kinds, frame_modules, functions, locations, parents, frames = columns
        while modules:
            self.lists["modules"].append([text_or_numbers(modules.name()), modules.name().hex()])
        while names:
            self.lists["functions"].append(text_or_numbers(names.name()))
        while kinds:
            kind, location = FRAME_KINDS[kinds.leb128()], locations.delta() % 2**64
            self.lists["frames"].append([kind, frame_modules.leb128(), functions.delta(), location])
        stacks = self.lists["stacks"]
        while parents:
            distance = parents.leb128()
            stacks.append([len(stacks) - distance if distance else None, frames.delta()])

    def add_samples(self, *columns: Column) -> None:
        all_flags, times, pids, tids, stacks, weights = columns
        for flags in all_flags.data:
            state = "blocked" if flags & BLOCKED else "runnable" if flags & RUNNABLE else "running"
            sample = {
                "time_us": times.delta(),
                "pid": pids.delta(),
                "tid": tids.delta(),
                "stack": stacks.leb128(),
                "weight_us": weights.delta(),
                "kind": SAMPLE_KINDS[flags & PYTHON],
                "state": state,
                "holds_gil": bool(flags & HOLDS_GIL),
            }
            self.lists["samples"].append(sample)


class NpuCallDecoder:
    def __init__(self) -> None:
        self.lists: dict[str, list[Any]] = {"calls": [], "losses": []}

    def add(self, body: ByteCursor) -> None:
        columns = [Column(body.blob()) for _ in range(10)]
        tasks, all_flags, threads, starts, durations, errors, *job_columns, losses = columns
        known: list[Json] = []
        for flags in all_flags.data:
            thread, kind = threads.leb128(), flags & CALL_KIND
            if thread == len(known):
                known.append({"pid": tasks.zigzag(), "tid": tasks.zigzag()})
            call = {"start_us": starts.delta(), "duration_us": durations.leb128(), **known[thread]}
            call["error"] = errors.zigzag() if flags & FAILED else 0
            if kind == 0:
                call["job"] = self.job(flags, call["duration_us"], *job_columns)
            if kind < len(CALL_KINDS):
                self.lists["calls"].append(call | {"kind": CALL_KINDS[kind]})
        while losses:
            self.lists["losses"].append([losses.zigzag(), losses.leb128()])

    @staticmethod
    def job(flags: int, duration_us: int, *columns: Column) -> Json:
        contexts, cores, queued = columns
        requested, used = cores.take(2)
        return {
            "context": contexts.leb128(),
            "requested_cores": requested,
            "cores": used,
            "nonblocking": bool(flags & NONBLOCKING),
            "hardware_us": duration_us - queued.zigzag() if flags & TIMED else None,
        }


class SegmentDecoder:
    def __init__(self) -> None:
        self.opening: Json = {}
        self.groups: list[Json] = []
        self.entities: dict[int, Json] = {}
        self.series: list[Json] = []
        self.events: list[Json] = []
        self.last_values: list[int] = []
        self.stacks = StackDecoder()
        self.npu = NpuCallDecoder()
        self.skipped_records = 0

    def apply(self, tag: int, body: ByteCursor) -> None:
        match tag // 2:
            case 1:
                self.opening = {"start_us": body.signed(), "metadata": body.attributes()}
            case 2:
                self.group(body)
            case 3:
                self.entity(body)
            case 4:
                self.declare_series(body)
            case 5:
                self.samples(body)
            case 6:
                self.event(body)
            case 7:
                entity = self.entities[body.uint()]
                entity["ended_us"] = body.signed()
            case kind if tag % 2:
                raise UnreadableCapture(
                    f"it holds a record of kind {kind}, which this script cannot read"
                )
            case 8:
                self.stacks.set_settings(body)
            case 9:
                self.stacks.add(body)
            case 10:
                self.npu.add(body)
            case _:
                self.skipped_records += 1

    def group(self, body: ByteCursor) -> None:
        group: Json = {
            "name": body.string(),
            "interval_us": body.optional(body.signed),
            "previous_us": body.optional(body.signed),
            "times_us": [],
        }
        self.groups.append(group)

    def entity(self, body: ByteCursor) -> None:
        entity: Json = {
            "id": body.uint(),
            "kind": body.string(),
            "parent": body.optional(body.uint),
            "born_us": body.optional(body.signed),
            "ended_us": None,
        }
        self.entities.setdefault(entity["id"], entity)["attributes"] = body.attributes()

    def declare_series(self, body: ByteCursor) -> None:
        series: Json = {
            "group": body.uint(),
            "entity": body.uint(),
            "metric": body.string(),
            "unit": body.string(),
            "counter": bool(body.uint()),
            "baseline": body.optional(body.timed_value),
            "latest": body.optional(body.timed_value),
            "gap": body.optional(body.string),
            "points": [],
        }
        self.series.append(series)
        self.last_values.append(series["latest"][1] if series["latest"] else 0)

    def event(self, body: ByteCursor) -> None:
        event = {
            "time_us": body.signed(),
            "kind": body.string(),
            "entity": body.optional(body.uint),
            "attributes": body.attributes(),
        }
        self.events.append(event)

    def samples(self, body: ByteCursor) -> None:
        rows = self.groups[body.uint()]["times_us"]
        times, columns, steps, values = (ByteCursor(body.blob()) for _ in range(4))
        reasons = [body.string() for _ in range(body.uint())]

        first_row, distance = len(rows), 0
        if times:
            rows.append(unzigzag(times.leb128()))
        while times:
            distance += unzigzag(times.leb128())
            rows.append(wrap(rows[-1] + distance))

        number = -1
        while columns:
            number += 1 + columns.leb128()
            points, row = self.series[number]["points"], first_row - 1
            for _ in range(columns.leb128()):
                skipped, operation = divmod(steps.leb128(), 4)
                row += 1 + skipped
                if operation == 2:
                    points.append([row, "gap", reasons[values.leb128()]])
                else:
                    value = wrap(self.last_values[number] + unzigzag(values.leb128()))
                    self.last_values[number] = value
                    points.append([row, ("value", "reset")[operation], value])


def decode(chunks: list[Chunk]) -> Json:
    frames = b"".join(chunk.frame for chunk in chunks)
    unpacked = subprocess.run(["zstd", "-dc"], input=frames, stdout=subprocess.PIPE, check=True)
    records, segment = ByteCursor(unpacked.stdout), SegmentDecoder()
    while records:
        segment.apply(records.leb128(), ByteCursor(records.take(records.leb128())))
    first, last, stacks = chunks[0], chunks[-1], segment.stacks
    return {
        "bytes": [first.start, last.end],
        "recording": first.recording,
        "sequence": [first.sequence, last.sequence],
        "sealed_us": last.sealed_us,
        "ends_recording": bool(last.flags & ENDS_RECORDING),
        **segment.opening,
        "groups": segment.groups,
        "entities": list(segment.entities.values()),
        "series": segment.series,
        "events": segment.events,
        "skipped_records": segment.skipped_records,
        **({"stacks": stacks.settings | stacks.lists} if stacks.settings else {}),
        **({"npu": segment.npu.lists} if any(segment.npu.lists.values()) else {}),
    }


def items(data: bytes) -> Iterator[Json]:
    position = 0
    for chunks in segments(data):
        if position < chunks[0].start:
            yield {"damage": [position, chunks[0].start]}
        yield decode(chunks)
        position = chunks[-1].end
    if position == 0:
        raise UnreadableCapture("it holds no segment of a Tachograph capture")
    if position < len(data):
        yield {"damage": [position, len(data)]}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture", help="a .tacho file, or - for stdin")
    path = parser.parse_args().capture
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        for item in items(sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()):
            print(json.dumps(item))
    except (UnreadableCapture, OSError, subprocess.CalledProcessError) as error:
        print(f"{path}: {error}", file=sys.stderr)
        return 2
    except (LookupError, UnicodeDecodeError):
        print(f"{path}: a record is malformed", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
