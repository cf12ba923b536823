"""Gathers the sections, and turns them into the page and the files beside it."""

import base64
import pkgutil
import re
from collections.abc import Iterator, Sequence
from importlib import import_module
from itertools import count, groupby
from typing import Any

import jinja2

from cganalysis.report import figures, methods, notices, overview, sections, tables
from cganalysis.report.content import Board, Bullets, Figure, Section, Table, listed
from cganalysis.report.scope import FULL_SCALE, Scope
from cganalysis.report.study import Study
from cganalysis.store import layout


def gather(study: Study) -> list[Section]:
    names = [module.name for module in pkgutil.iter_modules(sections.__path__)]
    modules = sorted((import_module(f"{sections.__name__}.{name}") for name in names), key=lambda module: module.ORDER)
    found = [section for module in modules for section in module.sections(study)]
    return [*found, *overview.storyboard(study, found), *overview.published(study, found)]


class Page:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.files: dict[str, bytes] = {}
        """By their places in the output folder."""
        self._pictures: dict[Figure, str] = {}
        self._anchors = count(1)
        found = gather(study)
        self.chapters = [self._chapter(scope, found) for scope in study.scopes]
        self.across = [self._section(section) for section in found if not section.scope.chapter.grid]
        texts = [f"{chapter['title']}\n\n{chapter['methods']}\n" for chapter in self.chapters if chapter["methods"]]
        self.files[layout.METHODS] = "\n".join(texts).encode()

    def html(self, stamp: str) -> str:
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("cganalysis.report"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        whole, launches = self.study.whole, self.study.launches
        names = dict.fromkeys(f"{launch['grid']} ({launch['scale']} scale)" for launch in launches)
        return templates.get_template("report.html").render(
            title=listed(names) if 0 < len(names) < 4 else self.study.name,
            stamp=stamp,
            done=len(whole.done),
            failed=len(whole.runs) - len(whole.done),
            notes=[*self.study.notes, *self.study.loaded.faults.values()],
            chapters=self.chapters,
            across=self.across,
        )

    def _chapter(self, scope: Scope, found: Sequence[Section]) -> dict[str, Any]:
        chapter = scope.chapter
        own = len(scope.runs) and scope in self.study.chapters
        return {
            "title": chapter.title,
            "anchor": f"s{next(self._anchors)}",
            "description": chapter.description,
            "notices": notices.of_chapter(scope),
            "sections": [self._section(section) for section in found if section.scope.chapter is chapter],
            "methods": methods.paragraph(scope) if own else "",
        }

    def _section(self, section: Section) -> dict[str, Any]:
        scope = section.scope
        return {
            "title": section.title,
            "anchor": f"s{next(self._anchors)}",
            "note": getattr(scope.analysis, "note", ""),
            "notices": notices.standing(scope) + notices.gaps(scope),
            "findings": section.findings,
            "blocks": list(self._blocks(section)),
        }

    def _blocks(self, section: Section) -> Iterator[dict[str, Any]]:
        """Figures that follow one another are set side by side."""
        for kind, blocks in groupby(section.blocks, type):
            if kind is Figure:
                yield {"kind": "figures", "figures": [self._figure(section.scope, block) for block in blocks]}
                continue
            for block in blocks:
                if isinstance(block, Board):
                    yield self._board(section.scope, block)
                elif isinstance(block, Table):
                    yield self._table(section.scope, block)
                elif isinstance(block, Bullets):
                    yield {"kind": "bullets", "title": block.title, "entries": block.items}
                else:
                    yield {"kind": "text", "text": block}

    def _figure(self, scope: Scope, figure: Any) -> dict[str, Any]:
        place = self._draw(scope, figure.name, {"": figure})
        self._pictures[figure] = base64.b64encode(self.files[f"{place}.png"]).decode()
        return {"title": "", "png": self._pictures[figure], "caption": figure.caption, "place": place}

    def _board(self, scope: Scope, board: Board) -> dict[str, Any]:
        panels = [{"title": title, "png": self._pictures[figure]} for title, figure in board.panels.items()]
        place = self._draw(scope, board.name, board.panels)
        return {"kind": "board", "figures": panels, "caption": board.caption, "place": place}

    def _draw(self, scope: Scope, name: str, panels: Any) -> str:
        place = self._place(layout.FIGURES, scope, name, "png")
        drawn = figures.render(panels, " ".join(notices.standing(scope)))
        self.files |= {f"{place}.{ending}": content for ending, content in drawn.items()}
        return place

    def _table(self, scope: Scope, table: Table) -> dict[str, Any]:
        place, shown = self._place(layout.TABLES, scope, table.name, "csv"), tables.show(table.frame)
        subject = ", ".join(filter(None, [scope.chapter.grid, scope.title]))
        caption = " ".join(
            ([f"{subject}:"] if subject else []) + [table.caption, *notices.standing(scope), *notices.gaps(scope)]
        )
        self.files[f"{place}.csv"] = tables.to_csv(table.frame, shown).encode()
        self.files[f"{place}.tex"] = tables.to_latex(shown, caption, place.partition("/")[2]).encode()
        return {"kind": "table", "shown": shown, "caption": table.caption, "folded": table.folded, "place": place}

    def _place(self, folder: str, scope: Scope, name: str, ending: str) -> str:
        """A file name that no other has, from ASCII letters and digits alone."""
        chapter = scope.chapter
        scale = "" if chapter.scale == FULL_SCALE else chapter.scale
        parts = [chapter.grid[:30], scale[:20], scope.title[:40], name[:50]]
        place = f"{folder}/" + "-".join(re.findall("[a-z0-9]+", " ".join(parts).lower()))
        places = (f"{place}-{copy}" if copy > 1 else place for copy in count(1))
        return next(place for place in places if f"{place}.{ending}" not in self.files)
