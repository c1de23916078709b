"""The benchmarks of `scripts/bench`. Each topic is a module with a `run` function."""
