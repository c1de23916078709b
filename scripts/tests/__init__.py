"""Tests that need other people's tools to read what `tacho` writes. `scripts/test` runs them."""
