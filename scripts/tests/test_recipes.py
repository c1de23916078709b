"""The manual's CI recipes are strict, and keep their results when `tacho` reports a failure."""

import re
import unittest

from .harness import ROOT, examples


class Recipes(unittest.TestCase):
    def test_github_saves_the_cache_of_a_batch_that_fails(self) -> None:
        recipe = next(it for it in examples("batch.md", "yaml") if "runs-on" in it)
        steps = re.split(r"^      - ", recipe, flags=re.MULTILINE)
        restore, batch, save = (
            next(index for index, step in enumerate(steps) if words in step)
            for words in ("actions/cache/restore@", "run: tacho batch", "actions/cache/save@")
        )
        self.assertTrue(restore < batch < save)
        self.assertIn("if: ${{ !cancelled() }}", steps[save])
        # A cache cannot be overwritten, so a rerun of a failed job needs a key of its own.
        self.assertIn("github.run_attempt", steps[restore])

    def test_gates_do_not_pass_a_finding_that_was_not_evaluated(self) -> None:
        guide = (ROOT / "docs/guide/gate-ci.md").read_text()
        for recipe in [*examples("ci.md", "yaml"), guide.partition("```yaml")[2]]:
            (check,) = re.findall(r"tacho check .*", recipe)
            self.assertIn("--strict", check.split())
