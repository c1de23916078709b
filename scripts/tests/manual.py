"""The manual's pages, and the commands, output and links in them."""

import re
from collections import Counter
from pathlib import Path

from .harness import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def commands(text: str) -> list[str]:
    """Returns the lines of `sh` and indented blocks, and of `console` blocks after a prompt."""

    def as_indented(block: re.Match[str]) -> str:
        _, language, body = block.groups()
        prompt = {"sh": "", "console": r"\$ "}.get(language)
        lines = [] if prompt is None else re.findall(rf"^ *{prompt}(.*)", body, re.MULTILINE)
        return "".join(f"    {line}\n" for line in lines)

    text = FENCED.sub(as_indented, re.sub(r"\\\n *", "", text))
    lines = re.findall(r"^    +([^#\s].*)", text, re.MULTILINE)
    return [re.sub(r" +# .*", "", line) for line in lines]


def quoted_output(text: str) -> dict[str, str]:
    """Returns the output that `console` blocks show, by command."""
    blocks = (body for _, language, body in FENCED.findall(text) if language == "console")
    examples = (part for body in blocks for part in re.split(r"(?m)^\$ ", body)[1:])
    return {command: output for command, _, output in (it.partition("\n") for it in examples)}


def links(text: str) -> list[str]:
    """Returns the targets of links and images, except those on the web."""
    prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", text))
    found = re.findall(r'(?:\]\(|(?:src|href)="|^\[[^]^]+\]: +)([^)"\s]+)', prose, re.MULTILINE)
    return [target for target in found if not re.match(r"\w+:", target)]


def anchors(page: Path) -> set[str]:
    """Returns the anchors that GitHub gives the headings. Repeats get -1, -2 and so on."""
    headings = re.findall(r"^#+ +(.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    counts = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)
    return {f"{name}-{n}" if n else name for name, count in counts.items() for n in range(count)}
