import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page):
    """The language and text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), flags=re.S | re.M)


def write_file(folder, text):
    """A block whose first line is a comment with its name."""
    (folder / text.splitlines()[0].removeprefix("# ")).write_text(text)
