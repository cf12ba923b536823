"""Which training examples help or harm which evaluation examples, from runs on random halves of the candidates."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from cganalysis.analyses.blocks import Block, Figure, Section, Table
from cganalysis.analyses.links import Study
from cganalysis.analyses.plots import HeatMap
from cganalysis.analyses.specs import Attribution
from cganalysis.analyses.values import PValue, Value
from cganalysis.results.attribution import load_outcomes
from cganalysis.results.grouping import split_cells
from cganalysis.results.measured import find_main_metric
from cganalysis.results.runs import Runs
from cganalysis.results.wording import first_few, pluralize, truncate
from cganalysis.stats import NotEstimable
from cganalysis.stats.attribution import STRONG_EFFECT
from cganalysis.stats.estimates import estimator
from cganalysis.store.metrics import Metric

TITLE = "Which training examples matter"
SHOWN = 20
MAX_FOLDED = 300
MAX_DRAWN = 20
MAX_TEXT = 200


def sections(spec: Attribution, runs: Runs) -> Iterator[Section]:
    cells = find_studies(runs)
    if not cells:
        yield Section(runs, TITLE, [f"The links are {NotEstimable('no run has select.strategy = halves')}."])
    for cell in cells:
        metric = cell.metric(spec.metric)
        outcomes = estimator(load_outcomes)(cell, metric)
        if isinstance(outcomes, NotEstimable):
            yield Section(cell, TITLE, [f"The links are {outcomes}."])
        else:
            yield describe(cell, Study(outcomes, spec.fdr), metric)


def undeclared(runs: Runs) -> Iterator[Section]:
    for cell in find_studies(runs):
        yield from sections(Attribution(kind="attribution", metric=find_main_metric(cell)), cell)


def find_studies(runs: Runs) -> list[Runs]:
    """Return the cells whose manifests are random halves."""
    halves = runs.select({"select.strategy": ["halves"]})
    return split_cells(halves) if len(halves.frame) else []


def describe(cell: Runs, study: Study, metric: Metric, shown: int = SHOWN) -> Section:
    findings = list(_state_findings(study))
    failed = len(cell.frame) - len(cell.done)
    if failed:
        findings.append(f"That leaves out {pluralize(failed, 'run')} that failed.")
    blocks: list[Block] = []
    if len(study.links):
        blocks += [_draw_links(study, metric), _tabulate_candidates(study, shown)]
    if len(study.category_links):
        caption = f"Links to categories, by {metric.label}, at q up to {study.fdr / 5:g}, with Welch's 95% intervals."
        blocks += _tabulate_links("category-links", caption, study.category_links, shown, study.category_links)
    if len(study.links):
        caption = f"Links to examples, by {metric.label}, with Newcombe's 95% intervals."
        surest = study.links.groupby("candidate").head(2)
        blocks += _tabulate_links("links", caption, surest, shown, study.links)
        blocks.append(
            "An effect is the difference between the runs with a candidate and those without. The links were chosen "
            "for being large, so a weak one's size is overstated, and false ones come in groups. To test them on fresh "
            "seeds, run `cganalysis attribute STORE --confirm confirm.toml`."
        )
    return Section(cell, TITLE, findings, blocks)


def _state_findings(study: Study) -> Iterator[str]:
    outcomes, links = study.outcomes, study.links
    runs, candidates = pluralize(len(outcomes.runs), "run"), pluralize(len(outcomes.candidates), "candidate")
    examples, rate = pluralize(len(outcomes.examples), "evaluation example"), f"{100 * study.fdr:g}%"
    more = f"An effect of {100 * STRONG_EFFECT:.0f} points takes about {study.runs_for_strong_effect} runs to find."
    if len(links):
        yield (
            f"Over {runs}, {len(study.leading):,} of {candidates} help or harm {links['example'].nunique():,} of "
            f"{examples}, at a false-discovery rate of {rate}. That is {pluralize(len(links), 'link')}, of "
            f"{study.tested:,} pairs tested."
        )
        yield _describe_strongest(study)
    elif study.detectable_effect is None:
        yield f"There are too few runs to find anything: {runs}, for {candidates} and {examples}. {more}"
        return
    elif not study.tested:
        yield f"There is no link, as all {runs} agree on every example, and score {outcomes.correct.mean():.1%}."
        return
    else:
        yield f"Over {runs}, none of {candidates} has a link to any of {examples}, at a false-discovery rate of {rate}."
    if len(links) and study.explained is not None:
        explained = Value(study.explained, percent=True)
        yield f"On runs that were held out of the fit, the links explain {explained} of the variation between runs."
    if study.detectable_effect is None or study.detectable_effect > STRONG_EFFECT:
        yield f"These are too few runs to find most links. {more}"
    else:
        yield (
            f"These runs have an 80% chance to find a lone effect of {100 * study.detectable_effect:.0f} points. "
            "Smaller ones may have been missed."
        )


def _describe_strongest(study: Study) -> str:
    links = study.find_main_links(study.leading[0])
    first, effect = links.iloc[0], links["effect"].mean()
    return (
        f"The strongest candidate is “{truncate(first['train_source'], MAX_TEXT)}”. It "
        f"{'helps' if effect > 0 else 'harms'} {pluralize(len(links), 'example')}, such as "
        f"“{truncate(first['eval_source'], MAX_TEXT)}”, by {100 * abs(effect):.0f} points on average."
    )


def _tabulate_candidates(study: Study, shown: int) -> Table:
    rows = []
    for candidate in study.leading[:shown]:
        links = study.find_main_links(candidate)
        row = {
            "candidate": truncate(study.ranking["train_source"][candidate], MAX_TEXT),
            "helps": int(study.ranking["helps"][candidate]),
            "harms": int(study.ranking["harms"][candidate]),
            "mean effect": Value(links["effect"].mean(), percent=True, signed=True, digits=0),
            "such as": truncate(links["eval_source"].iloc[0], MAX_TEXT),
        }
        if len(study.category_scores.columns):
            row["in categories"] = first_few(filter(None, links["category"].value_counts().index), 3)
        rows.append(row)
    caption = "How many examples each candidate helps and harms, and its mean effect in its main direction."
    return Table("candidates", caption + _count_shown(len(rows), len(study.leading)), rows)


def _tabulate_links(name: str, caption: str, first: pd.DataFrame, shown: int, links: pd.DataFrame) -> list[Table]:
    """Return a table of the `first` few links and, if there are more, a folded one of many."""
    rows = [_make_row(link) for link in first[:shown].to_dict("records")]
    tables = [Table(name, caption + _count_shown(len(rows), len(links)), rows)]
    if len(rows) < len(links):
        order = [column for column in ("category", "example", "p") if column in links]
        rows = [_make_row(link) for link in links[:MAX_FOLDED].sort_values(order).to_dict("records")]
        more = f"The same, in the order of what they affect.{_count_shown(len(rows), len(links))}"
        tables.append(Table(f"more-{name}", more, rows, folded=True))
    return tables


def _make_row(link: dict[Any, Any]) -> dict[str, Any]:
    affected = {"example": link["eval_source"]} if "eval_source" in link else {"category": link["category"]}
    texts = {"candidate": link["train_source"], **affected}
    return {name: truncate(text, MAX_TEXT) for name, text in texts.items()} | {
        "with it": Value(link["with_it"], percent=True, digits=0),
        "without": Value(link["without"], percent=True, digits=0),
        "effect": Value(link["effect"], link["low"], link["high"], percent=True, signed=True, digits=0),
        "q": PValue(link["q"]),
    }


def _count_shown(shown: int, total: int) -> str:
    return f" These are {shown:,} of {total:,}; `cganalysis attribute --json` has all." if shown < total else ""


def _draw_links(study: Study, metric: Metric) -> Figure:
    """Draw the leading candidates against the categories or, without those, against the examples that they affect."""
    outcomes, leading = study.outcomes, study.leading[:MAX_DRAWN]
    links = study.links[study.links["candidate"].isin(leading)]
    categories = [name for name in _pick_evenly(links, "category", leading) if name in study.category_scores]
    if len(study.category_scores.columns) > 1 and categories:
        noun, scores = "category", study.category_scores[categories].to_numpy()
        labels = categories
    else:
        examples = _pick_evenly(links, "example", leading)
        noun, scores = "evaluation example", outcomes.correct[:, examples]
        labels = outcomes.examples["source"].iloc[examples].tolist()
    # The first row is drawn at the bottom.
    sides = outcomes.included[:, leading[::-1]].T
    effects = [100 * (scores[side].mean(axis=0) - scores[~side].mean(axis=0)) for side in sides]
    names = pd.Index(outcomes.candidates["source"].iloc[leading[::-1]], name="candidate")
    values = pd.DataFrame(effects, names, pd.Index(labels, name=noun))
    plot = HeatMap(values, None, Metric("effect", "effect (points)", is_share=False), signed=True)
    return Figure("links", f"The effect of each leading candidate on each {noun}'s {metric.label}.", plot)


def _pick_evenly(links: pd.DataFrame, column: str, leading: list[int]) -> list[Any]:
    """Return a few of a column's values, the first for every candidate before any second, in the candidates' order."""
    distinct = links.drop_duplicates(column)
    ranks = distinct.groupby("candidate").cumcount()
    picked = distinct.loc[ranks.sort_values(kind="stable").index[:MAX_DRAWN]]
    return picked.sort_values("candidate", key=lambda owners: owners.map(leading.index), kind="stable")[column].tolist()
