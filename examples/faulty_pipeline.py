"""A threaded inference pipeline with four deliberate faults, and no markers.

    faulty_pipeline.py MODEL.onnx TOKENIZER.json

scripts/example-inference records it, and checks that Tachograph names each fault.
"""

import itertools
import os
import queue
import sys
import threading
import time

import numpy
from inference import SENTENCES, Embedder

DURATION_S = 15
BATCH = 4
VOCABULARY = sorted({word for sentence in SENTENCES for word in sentence.split()})


def edit_distance(first: str, second: str) -> int:
    """Fault 1: a slow Python function, which is called for every pair of words."""
    row = list(range(len(second) + 1))
    for index, letter in enumerate(first, 1):
        diagonal, row[0] = row[0], index
        for column, other in enumerate(second, 1):
            best = min(row[column] + 1, row[column - 1] + 1, diagonal + (letter != other))
            diagonal, row[column] = row[column], best
    return row[-1]


def correct_spelling(sentence: str) -> str:
    words = sentence.split()
    return " ".join(min(VOCABULARY, key=lambda known: edit_distance(it, known)) for it in words)


class Results:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.history: list[numpy.ndarray] = []

    def add(self, vectors: numpy.ndarray) -> None:
        with self.lock:
            # Fault 2: a memory leak, since nothing is ever removed.
            self.history.append(numpy.tile(vectors, (100, 1)))
        # Fault 3: a descriptor leak, since the log is never closed.
        log = os.open(os.devnull, os.O_WRONLY)
        os.write(log, b"added a batch\n")

    def upload(self) -> None:
        with self.lock:
            # Fault 4: a sleep under a lock, which stands for a slow network call.
            time.sleep(0.3)


def read(batches: queue.Queue[list[str]]) -> None:
    sentences = itertools.cycle(SENTENCES)
    while True:
        batches.put([correct_spelling(it) for it in itertools.islice(sentences, BATCH)])


def infer(embedder: Embedder, batches: queue.Queue[list[str]], results: Results) -> None:
    end_s = time.monotonic() + DURATION_S
    while time.monotonic() < end_s:
        results.add(embedder.embed(batches.get()))


def upload_regularly(results: Results) -> None:
    while True:
        time.sleep(0.4)
        results.upload()


def main(model: str, tokenizer: str) -> None:
    embedder, results = Embedder(model, tokenizer), Results()
    batches: queue.Queue[list[str]] = queue.Queue(maxsize=4)
    threading.Thread(target=read, args=[batches], name="reader", daemon=True).start()
    threading.Thread(target=upload_regularly, args=[results], name="uploader", daemon=True).start()
    inference = threading.Thread(target=infer, args=[embedder, batches, results], name="inference")
    inference.start()
    inference.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
