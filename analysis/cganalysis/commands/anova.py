"""`cganalysis anova`."""

from dataclasses import replace
from itertools import combinations
from typing import Annotated, Any, Literal

import typer

from cganalysis.commands.shared import options
from cganalysis.io.errors import InputError

MAX_FACTORS, MAX_MEANS = 6, 100


def anova(
    paths: options.Paths,
    factors: Annotated[str, typer.Option(metavar="A,B", help="The columns whose levels make the cells.")],
    metric: options.Metric = "",
    design: Annotated[
        Literal["independent", "block", "repeated"] | None,
        typer.Option(
            help="How a seed's runs are related: not at all; by a shift in every cell; or in any way, as when cells "
            "share manifests. Default: Welch's t for two cells; for more, repeated if they share seeds, and otherwise "
            "independent."
        ),
    ] = None,
    by: options.By = "",
    where: options.Where = None,
    replicates: options.Replicates = False,
    wide: options.Wide = None,
    encoding: options.Encoding = "utf-8",
    as_json: options.Json = False,
) -> None:
    """Factorial ANOVA, with partial eta squared. --by gives simple effects."""
    filters, typed = options.filters(where), options.names(factors)
    if not 0 < len(typed) <= MAX_FACTORS:
        raise InputError(f"--factors needs 1 to {MAX_FACTORS} columns, as in --factors n_unique,exposure.")

    from cganalysis import stats
    from cganalysis.analyses.anova import analyse, share_seeds
    from cganalysis.analyses.blocks import write_as_family
    from cganalysis.analyses.comparison import means_table
    from cganalysis.analyses.equal_updates import Control
    from cganalysis.commands.shared import selection
    from cganalysis.results.checks import compared
    from cganalysis.results.grouping import split_by
    from cganalysis.results.measured import explain_missing
    from cganalysis.results.runs import find_column

    runs, score = selection.load(paths, encoding, filters, metric, replicates=replicates, wide=wide)
    columns = [find_column(runs, name) for name in typed]
    used = [*columns, *(find_column(runs, name) for name in options.names(by)), score.name]
    if twice := [name for name in used if used.count(name) > 1]:
        raise InputError(f"{twice[0]} is named twice among --factors, --by and --metric. Name it once.")
    if "seed" in used:
        raise InputError("The seeds are the replicates, and no factor. To allow for them, use --design repeated.")
    selection.check_seeds(runs, f"--design {design}", design in ("block", "repeated"))
    # Terms take the names that were typed, so that they do not depend on how a file spells its header.
    terms = [":".join(subset) for size in range(len(typed)) for subset in combinations(typed, size + 1)]
    sections, rows, notes = [], [], list[str]()
    parts = selection.by_level(runs, options.names(by))
    written = write_as_family(analyse(compared(part, columns), score, columns, design) for _, part in parts)
    for (levels, part), section in zip(parts, written, strict=True):
        designs = list(section.data)
        cells = {cell.title: cell for cell in split_by(part, columns) if not explain_missing(cell, score.name)}
        means = [means_table(cells, score)] if 0 < len(cells) <= MAX_MEANS else []
        sections.append(replace(section, blocks=[*means, *section.blocks]))
        result, about = section.data[designs[0]], {"design": designs[0]} | ({"by": levels} if levels else {})
        rows += [row | about for row in _rows(stats.plain(result), terms)]
        notes += section.findings if as_json and Control(part, score, search=False).needed else []
        notes += [note for each in section.data.values() if each for note in each.notes]
        if (
            any(each for name, each in section.data.items() if name not in ("repeated", "welch"))
            and share_seeds(part, score)
            and not section.data.get("repeated")
        ):
            repeated = stats.anova(part.table(score.name), score.name, columns, "repeated")
            notes.append(_warning(stats.plain(repeated), terms, part.title))
    selection.show(sections, rows, as_json, notes)


def _rows(result: dict[str, Any], terms: list[str]) -> list[dict[str, Any]]:
    """The documented JSON of a plain result. A term with no F has nulls, and the reason."""
    rows = []
    for name, term in zip(terms, result.get("terms", [{"F": result}] * len(terms)), strict=True):
        reason = term["F"] if isinstance(term["F"], dict) else {}
        tests = {key: None if reason else term[key] for key in ("F", "p", "partial_eta_sq")}
        rows.append({"term": name, "df": term.get("df")} | tests | reason)
    return rows


def _warning(repeated: dict[str, Any], terms: list[str], place: str) -> str:
    warning = (
        f"The cells{f' of {place}' * bool(place)} share seeds. If they also share manifests or training, as cgjax's "
        "do, the type II p values are too small, with or without a block."
    )
    if reason := repeated.get("not_estimable"):
        remedy = "choose complete cells with --where, or use tost --paired"
        return f"{warning} --design repeated is not estimable, because {reason}: {remedy}."
    ps = [f"{r['term']}: " + ("no p" if r["p"] is None else f"p = {r['p']:.3g}") for r in _rows(repeated, terms)]
    return f"{warning} Report --design repeated ({'; '.join(ps)})."
