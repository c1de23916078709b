"""Tests that use third-party tools or inspect the repository. `scripts/test` runs them."""
