"""The manual's pages, and the code in them."""

import re
import shlex

from tests.support.paths import ROOT

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page, language=r"\w*"):
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE)
    return [text for kind, text in found if re.fullmatch(language, kind)]


def command_lines(page):
    """Each as the package, the subcommand and its arguments."""
    text = "".join(blocks(page, "sh|")).replace("\\\n", "").replace("cgjax.launch", "cgjax launch")
    for line in re.findall(r"^(?:\$ |srun )?(?:python -m )?((?:cgjax|cganalysis) [^>\n]*)", text, re.MULTILINE):
        yield shlex.split(line, comments=True)
