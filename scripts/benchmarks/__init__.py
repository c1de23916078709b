"""The measurements behind `scripts/bench`: a module for each topic, with a `run` function."""
