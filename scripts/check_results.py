"""Prints the results of the checks that run on the emulated board."""

from collections.abc import Iterable


def report(subject: str, checks: Iterable[tuple[str, bool]]) -> int:
    """Prints whether each check passed, and returns the exit status."""
    results = list(checks)
    for description, passed in results:
        print("ok    " if passed else "FAILED", description)
    failed = sum(not passed for _, passed in results)
    print(f"{subject}: {len(results) - failed} passed, {failed} failed")
    return int(failed > 0)
