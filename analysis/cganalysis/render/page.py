"""A report as one HTML page, and the files that go beside it."""

import base64
import operator
import re
from collections.abc import Mapping
from itertools import count, groupby
from typing import Any

import jinja2

from cganalysis.analyses.assembly import Report
from cganalysis.analyses.blocks import UNDECLARED, Board, Figure, Section, Table
from cganalysis.analyses.standard import methods, notices
from cganalysis.render import explorer, figures, tables
from cganalysis.results.grids import only_gathers
from cganalysis.results.runs import FULL_SCALE, Runs
from cganalysis.results.wording import listed
from cganalysis.store import layout

MAX_HEADLINES = 4


class Page:
    """Without `details`, it has only the sections that have a finding."""

    def __init__(self, report: Report, *, details: bool = True) -> None:
        self.report = report
        self.files: dict[str, bytes] = {}
        """The content of each file, by its path in the output folder."""
        self._pictures: dict[Figure, str] = {}
        self._previews: dict[str, bytes] = {}
        self._anchors = count(1)
        sections = [section for section in report.sections() if details or section.findings]
        self._chapters = [self._chapter(runs, sections) for runs in report.chapters]
        self._across = [self._section(section) for section in sections if not section.runs.grid.name]
        texts = [f"{each['grid'].title}\n\n{each['methods']}\n" for each in self._chapters if each["methods"]]
        self.files[layout.METHODS] = "\n".join(texts).encode()

    def html(self, stamp: str) -> str:
        from plotly.offline import get_plotlyjs

        runs, chapters = self.report.runs, self.report.chapters
        names = dict.fromkeys(f"{launch['grid']} ({launch['scale']} scale)" for launch in runs.sources.launches)
        title = listed(names) if 0 < len(names) < 4 else self.report.name
        data = {"scores": explorer.scores(chapters), "examples": explorer.examples(chapters), "plotly": get_plotlyjs()}
        return self._rendered("report.html", title=title, stamp=stamp, **data)

    def fragment(self) -> str:
        """The sections alone, with no script, to go inside another page."""
        return self._rendered("notebook.html")

    def _rendered(self, template: str, **values: Any) -> str:
        options: Any = {"undefined": jinja2.StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
        templates = jinja2.Environment(loader=jinja2.PackageLoader("cganalysis.render"), autoescape=True, **options)
        templates.tests["holds"] = operator.contains
        templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
        found = [section for chapter in self._chapters for section in chapter["sections"] if section["findings"]]
        # The answer is what a grid asked for, before what the report looked for.
        found.sort(key=lambda section: not section["declared"])
        drawn = [(section, *figure) for section in found for figure in section["figures"]]
        values |= {"runs": self.report.runs, "chapters": self._chapters, "across": self._across}
        values |= {"headlines": found[:MAX_HEADLINES], "more": found[MAX_HEADLINES:], "main": drawn[:1]}
        return templates.get_template(template).render(values)

    def _chapter(self, runs: Runs, sections: list[Section]) -> dict[str, Any]:
        return {
            "grid": runs.grid,
            "anchor": f"s{next(self._anchors)}",
            "notices": notices.of_chapter(runs),
            "sections": [self._section(section) for section in sections if section.runs.grid is runs.grid],
            "methods": methods.paragraph(runs) if len(runs.frame) and not only_gathers(runs) else "",
        }

    def _section(self, section: Section) -> dict[str, Any]:
        """Blocks of one kind that follow each other are grouped, so that figures can be set side by side."""
        groups = [
            (kind, [(block, self._save(section.runs, block)) for block in own])
            for kind, own in groupby(section.blocks, lambda block: type(block).__name__)
        ]
        return {
            "grid": section.runs.grid.title,
            "declared": section.spec is not UNDECLARED,
            "figures": [saved for kind, own in groups if kind == "Figure" for saved in own],
            "title": section.heading,
            "anchor": f"s{next(self._anchors)}",
            "note": section.spec.note,
            "exploratory": section.exploratory,
            "notices": notices.standing(section.runs) + notices.gaps(section.runs),
            "findings": section.findings,
            "groups": groups,
        }

    def _save(self, runs: Runs, block: object) -> dict[str, Any]:
        """Add a block's files. Return their path, and what the page needs to show the block."""
        if isinstance(block, Figure):
            path = self._draw(runs, block.name, {"": block})
            self._pictures[block] = base64.b64encode(self._previews[path]).decode()
            return {"path": path, "png": self._pictures[block]}
        if isinstance(block, Board):
            pictures = {title: self._pictures[figure] for title, figure in block.panels.items()}
            return {"path": self._draw(runs, block.name, block.panels), "pictures": pictures}
        if isinstance(block, Table):
            path, shown = self._path(layout.TABLES, runs, block.name, "csv"), tables.show(frame := block.frame)
            subject = ", ".join(filter(None, [runs.grid.name, runs.title]))
            caption = [*[f"{subject}:"] * bool(subject), block.caption, *notices.standing(runs), *notices.gaps(runs)]
            self.files[f"{path}.csv"] = tables.to_csv(frame, shown).encode()
            self.files[f"{path}.tex"] = tables.to_latex(shown, " ".join(caption), path.partition("/")[2]).encode()
            return {"path": path, "shown": shown}
        return {}

    def _draw(self, runs: Runs, name: str, panels: Mapping[str, Figure]) -> str:
        path = self._path(layout.FIGURES, runs, name, "png")
        drawn = figures.render({title: each.plot for title, each in panels.items()}, " ".join(notices.standing(runs)))
        self.files |= {f"{path}.png": drawn.png, f"{path}.pdf": drawn.pdf}
        self._previews[path] = drawn.preview
        return path

    def _path(self, folder: str, runs: Runs, name: str, ending: str) -> str:
        """A path that no other file has, without its ending, from ASCII letters and digits alone."""
        scale = "" if runs.grid.scale == FULL_SCALE else runs.grid.scale
        parts = [runs.grid.name[:30], scale[:20], runs.title[:40], name[:50]]
        stem = f"{folder}/" + "-".join(re.findall("[a-z0-9]+", " ".join(parts).lower()))
        paths = (f"{stem}-{copy}" if copy > 1 else stem for copy in count(1))
        return next(path for path in paths if f"{path}.{ending}" not in self.files)
