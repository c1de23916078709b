"""A small program to profile. It has a slow function, and a thread that sleeps under a lock."""

import threading
import time

WORDS = [f"word{number}" for number in range(2000)]
lock = threading.Lock()
found: list[int] = []


def search(wanted: str) -> int:
    for index, word in enumerate(WORDS):
        if word.upper() == wanted.upper():
            return index
    return -1


def save_regularly() -> None:
    while True:
        time.sleep(0.3)
        with lock:
            time.sleep(0.2)


def main() -> None:
    threading.Thread(target=save_regularly, name="saver", daemon=True).start()
    end_s = time.monotonic() + 4
    while time.monotonic() < end_s:
        index = search(WORDS[len(found) % len(WORDS)])
        with lock:
            found.append(index)


if __name__ == "__main__":
    main()
