"""Embeds sentences with a transformer on the CPU, and marks its phases.

    inference.py MODEL.onnx TOKENIZER.json MEASUREMENTS.json

scripts/example-inference sets it up and records it. The program writes its own measurements of
each phase to MEASUREMENTS.json, for comparison with the capture.
"""

import itertools
import json
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy
import onnxruntime
from phases import mark, phase
from tokenizers import Tokenizer

BATCH = 16
SENTENCES = [
    f"{who} {did} {when}."
    for who, did, when in itertools.product(
        ["The camera", "A small board", "Our model", "The fan on the heat sink"],
        ["slowed down", "dropped a frame", "found two bicycles and a dog", "ran out of memory"],
        ["at noon", "after an hour in the sun", "again", "while nobody was watching"],
    )
]

measurements: dict[str, dict[str, float]] = {}


def cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_utime + usage.ru_stime


@contextmanager
def measured(name: str) -> Iterator[dict[str, float]]:
    values = measurements[name] = {}
    with phase(name):
        start_s, start_cpu_s = time.perf_counter(), cpu_s()
        yield values
        values.update(duration_s=time.perf_counter() - start_s, cpu_s=cpu_s() - start_cpu_s)


class Embedder:
    def __init__(self, model: str, tokenizer: str) -> None:
        self.session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        self.tokenizer = Tokenizer.from_file(tokenizer)

    def embed(self, sentences: list[str]) -> numpy.ndarray:
        """Returns the mean of each sentence's token vectors."""
        encodings = self.tokenizer.encode_batch(sentences)
        mask = numpy.array([it.attention_mask for it in encodings], dtype=numpy.int64)
        ids = numpy.array([it.ids for it in encodings], dtype=numpy.int64)
        length = mask.sum(axis=1).max()
        ids, mask = ids[:, :length], mask[:, :length]
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        tokens = self.session.run(None, inputs)[0]
        return (tokens * mask[..., None]).sum(axis=1) / mask.sum(axis=1, keepdims=True)

    def work(self, seconds: float) -> int:
        """Embeds sentences for that long, and returns how many were embedded."""
        sentences, done, end_s = itertools.cycle(SENTENCES), 0, time.monotonic() + seconds
        while time.monotonic() < end_s:
            with phase("batch"):
                embedded = len(self.embed(list(itertools.islice(sentences, BATCH))))
                mark(f"count sentences {embedded}")
            done += embedded
        return done


def main(model: str, tokenizer: str, output: str) -> None:
    with measured("load"):
        embedder = Embedder(model, tokenizer)
    for name, seconds in [("warm-up", 1.5), ("inference", 8.0)]:
        with measured(name) as values:
            values["sentences"] = embedder.work(seconds)
    Path(output).write_text(json.dumps(measurements))


if __name__ == "__main__":
    main(*sys.argv[1:])
