"""A report as one HTML page, and the files that go beside it."""

import base64
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import jinja2

from cganalysis.analyses import answer
from cganalysis.analyses.assembly import Report
from cganalysis.analyses.blocks import Block, Figure, MultiPanelFigure, Section, Table
from cganalysis.analyses.standard import methods, notices, settings
from cganalysis.render import explorer, tables
from cganalysis.render.figure_queue import FigureQueue
from cganalysis.results.grids import only_includes_others
from cganalysis.results.runs import FULL_SCALE, Runs
from cganalysis.results.wording import join_words
from cganalysis.store import layout

MAX_LINES = 4
"""The further findings of a lone grid that the first screen lists."""
MAX_IN_TITLE = 3
"""With more grids, the page is titled by its store and not by them."""


class PlacedBlock(NamedTuple):
    """A block on the page."""

    block: Any
    path: str = ""
    """Of its files, without their extensions."""
    text: tables.TableText | None = None


class PageSection(NamedTuple):
    section: Section
    anchor: str
    notices: list[str]
    groups: list[tuple[str, list[PlacedBlock]]]
    """Consecutive blocks of one type, with that type's name, so that figures can be set side by side."""


class Chapter(NamedTuple):
    runs: Runs
    anchor: str
    name_notes: list[str]
    """Sentences that explain the names of its cells and pools."""
    notices: list[str]
    sections: list[PageSection]
    methods: str


class Line(NamedTuple):
    """A link on the first screen, with a finding."""

    anchor: str
    title: str
    sentence: str
    exploratory: bool = False


class Page:
    """Computes the sections, and hands their figures to `figure_queue`. Without `details`, only those with findings."""

    def __init__(self, report: Report, figure_queue: FigureQueue, *, details: bool = True) -> None:
        self._report, self._figure_queue = report, figure_queue
        self._texts: dict[str, str] = {}
        """The text files, by their paths in the output folder."""
        self._paths: set[str] = set()
        self._figure_paths: dict[Figure, str] = {}
        self._sections: dict[Section, PageSection] = {}
        for section in report.generate_sections():
            if details or section.findings:
                self._sections[section] = self._place_section(section)
        self._chapters = [self._make_chapter(runs, f"grid{index + 1}") for index, runs in enumerate(report.chapters)]
        paragraphs = [f"{each.runs.grid.title}\n\n{each.methods}\n" for each in self._chapters if each.methods]
        self._texts[layout.METHODS] = "\n".join(paragraphs)
        self._ranked = answer.rank_findings(report, list(self._sections))
        self._answer = answer.choose_answer(report, self._ranked)

    def gather_explorer(self) -> dict[str, Any]:
        """Return what the page's scripts need. Call it before `collect_files`, so that figures are drawn meanwhile."""
        from plotly.offline import get_plotlyjs

        report = self._report
        metrics = {runs: answer.choose_main_metric(report, runs) for runs in report.chapters}
        scores = explorer.gather_scores(metrics, self._answer.runs.grid if self._answer else None)
        return {"scores": scores, "examples": explorer.pack_examples(report.chapters), "plotly": get_plotlyjs()}

    def collect_files(self) -> dict[str, bytes]:
        """Return the content of each file that goes beside the page, by its path."""
        files = {path: text.encode(errors="replace") for path, text in self._texts.items()}
        for path, picture in self._pictures.items():
            files |= {f"{path}.png": picture.png, f"{path}.pdf": picture.pdf}
        return files

    def write_html(self, stamp: str, explorer_data: Mapping[str, Any]) -> str:
        launches = self._report.runs.sources.launches
        names = dict.fromkeys(f"{launch['grid']} ({launch['scale']} scale)" for launch in launches)
        values = {
            "title": join_words(names) if 0 < len(names) <= MAX_IN_TITLE else self._report.name,
            "stamp": stamp,
            "answer": self._describe_answer(),
            "lines": self._list_lines(),
            "notices": self._gather_notices(),
            "methods_file": layout.METHODS,
        }
        return self._fill("report.html", values | dict(explorer_data))

    def write_fragment(self) -> str:
        """Return the sections alone, with no script and no link to a file, to go inside another page."""
        return self._fill("notebook.html", {})

    @cached_property
    def _pictures(self) -> dict[str, Any]:
        return self._figure_queue.collect()

    def _fill(self, template: str, values: dict[str, Any]) -> str:
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("cganalysis.render"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
        templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
        shared = {
            "runs": self._report.runs,
            "chapters": self._chapters,
            "overview": [placed for section, placed in self._sections.items() if not section.runs.grid.name],
            "pictures": self._pictures,
            "figure_paths": self._figure_paths,
            "has_files": template == "report.html",
        }
        return templates.get_template(template).render(shared | values)

    # The first screen

    def _describe_answer(self) -> dict[str, Any] | None:
        if self._answer is None:
            return None
        sentence, rest = answer.state_finding(self._answer)
        return {
            "question": answer.ask_question(self._answer),
            "sentence": sentence,
            "rest": rest,
            "further": self._answer.findings[1:MAX_LINES],
            "figure": answer.choose_figure(self._answer, self._ranked),
            "source": self._sections[self._answer],
        }

    def _list_lines(self) -> list[Line]:
        """Return a line for each of several grids, or else for a lone grid's next findings."""
        others = [section for section in self._ranked if section is not self._answer]
        if len(self._chapters) == 1:
            return [
                Line(self._sections[section].anchor, section.heading, section.findings[0], section.exploratory)
                for section in others[:MAX_LINES]
            ]
        lines = []
        for chapter in self._chapters:
            grid = chapter.runs.grid
            first = next((section for section in self._ranked if section.runs.grid is grid), None)
            if first:
                title = f"{grid.name}: {first.spec.question or first.spec.title or first.title}"
                sentence, rest = answer.state_finding(first)
                if rest:
                    sentence += " \N{HORIZONTAL ELLIPSIS}"
                lines.append(Line(chapter.anchor, title, sentence, first.exploratory))
            else:
                lines.append(Line(chapter.anchor, grid.title, grid.description))
        return lines

    def _gather_notices(self) -> list[str]:
        """Say each notice once, with the grids that it is about unless those are all."""
        runs = self._report.runs
        grids_by_notice: dict[str, list[str]] = {}
        has_one_scale = len({chapter.runs.grid.scale for chapter in self._chapters}) == 1
        for chapter in self._chapters:
            grid = chapter.runs.grid
            for notice in chapter.notices:
                grids_by_notice.setdefault(notice, []).append(grid.name if has_one_scale else grid.title)
        about_grids = [
            notice if len(grids) == len(self._chapters) else f"{', '.join(grids)}: {notice}"
            for notice, grids in grids_by_notice.items()
        ]
        return [*runs.notes, *runs.sources.parse_errors.values(), *about_grids]

    # Chapters, sections and their files

    def _make_chapter(self, runs: Runs, anchor: str) -> Chapter:
        sections = [placed for section, placed in self._sections.items() if section.runs.grid is runs.grid]
        name_notes, paragraph = [], ""
        if len(runs.frame) and not only_includes_others(runs):
            name_notes = [*settings.explain_cell_names(runs), *settings.explain_pools(runs)]
            paragraph = methods.write_paragraph(runs)
        return Chapter(runs, anchor, name_notes, notices.list_notices(runs), sections, paragraph)

    def _place_section(self, section: Section) -> PageSection:
        caveats, gaps = notices.describe_caveats(section.runs), notices.describe_gaps(section.runs)
        placed = [self._place_block(block, section.runs, caveats, gaps) for block in section.blocks]
        groups = [(kind, list(own)) for kind, own in groupby(placed, lambda each: type(each.block).__name__)]
        return PageSection(section, f"s{len(self._sections) + 1}", caveats + gaps, groups)

    def _place_block(self, block: Block, runs: Runs, caveats: Sequence[str], gaps: Sequence[str]) -> PlacedBlock:
        if isinstance(block, Table):
            path, frame = self._claim_path(layout.TABLES, runs, block.name), block.frame
            text = tables.format_table(frame)
            subject = ", ".join(part for part in (runs.grid.name, runs.title) if part)
            caption = " ".join([f"{subject}: {block.caption}" if subject else block.caption, *caveats, *gaps])
            self._texts[f"{path}.csv"] = tables.to_csv(frame, text)
            self._texts[f"{path}.tex"] = tables.to_latex(text, caption, path.partition("/")[2])
            return PlacedBlock(block, path, text)
        if isinstance(block, Figure):
            path = self._figure_paths[block] = self._claim_path(layout.FIGURES, runs, block.name)
            self._figure_queue.add(path, {"": block.plot}, " ".join(caveats))
            return PlacedBlock(block, path)
        if isinstance(block, MultiPanelFigure):
            path = self._claim_path(layout.FIGURES, runs, block.name)
            self._figure_queue.add(
                path, {title: figure.plot for title, figure in block.panels.items()}, " ".join(caveats)
            )
            return PlacedBlock(block, path)
        return PlacedBlock(block)

    def _claim_path(self, folder: str, runs: Runs, name: str) -> str:
        """Return a path that no other block has, without an extension, from ASCII letters and digits alone."""
        scale = "" if runs.grid.scale == FULL_SCALE else runs.grid.scale
        words = " ".join([runs.grid.name[:30], scale[:20], runs.title[:40], name[:50]]).lower()
        stem = f"{folder}/{'-'.join(re.findall('[a-z0-9]+', words))}"
        path, copy = stem, 1
        while path in self._paths:
            copy += 1
            path = f"{stem}-{copy}"
        self._paths.add(path)
        return path
