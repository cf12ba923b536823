"""Gives another trainer's table a row for each run, and no other rows.

A row may hold several runs: in lists, in a column for each seed, or in a column for each method. It may also hold
none, and sum up other rows.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from cganalysis.io.errors import InputError
from cganalysis.io.numerals import MISSING, is_number
from cganalysis.io.tables import Table
from cganalysis.results import columns, run_names
from cganalysis.results.files import Record, all_start_with, parse_literal

SCORE = "score"
"""The name of a score that its table does not name."""
TRIAL = re.compile(r"^trial[\s_-]*(\d+)$", re.I)
SUMMARY_WORDS = (
    r"mean|average|avg|median|max(imum)?|min(imum)?|sum|(grand )?totals?|overall|count|range|var(iance)?|sd|se|sem"
    r"|ci|std(\.? ?(dev|err))?|stdev|standard (deviation|error)"
)
SUMMARY_LABEL = re.compile(rf"({SUMMARY_WORDS}|(25|50|75)%)[.:]*", re.I)
"""A cell that is one of the words, or a quartile of pandas's `describe`."""
SUMMARY_MENTION = re.compile(rf"^({SUMMARY_WORDS})\.?[ (:]|[\W_]({SUMMARY_WORDS})\W*$", re.I)
"""A cell that starts or ends with one, as `small (avg)` does."""
NUMBERED_SEED = re.compile(r"[a-z_ -]*\d+([.,]0+)?", re.I)


def unstack_lists(table: Table) -> Table:
    """Give a row to each item of the lists of scores, unless a row is one run: it has a single seed or score."""
    seeds = [name for name in table.names if columns.shorten_name(name) == "seed"]
    scores = [name for name in table.names if columns.names_a_score(name) and not columns.names_a_summary(name)]
    with_lists = [name for name in table.names if all_start_with(table.text(name), "[")]
    if not with_lists or not {*seeds, *scores} <= set(with_lists):
        return table
    stacked = [*seeds, *scores] if scores else with_lists
    kept = _list_other_columns(table, stacked)
    runs = []
    for origin, record in zip(table.origins, table.to_records(), strict=True):
        lists = [parse_literal(record[name] or "[]") for name in stacked]
        if not all(isinstance(items, list) for items in lists):
            raise InputError(f"{origin}: a list cannot be read. Write it as [0.41, 0.44].")
        if seeds and len({len(items) for items in lists if items}) > 1:
            raise InputError(f"{origin}: the lists of {', '.join(stacked)} differ in length. Complete them.")
        shared = {name: record[name] for name in kept}
        for items in zip_longest(*lists):
            runs.append((origin, shared | {name: str(item or "") for name, item in zip(stacked, items, strict=True)}))
    return _make_table(table, runs)


def unstack_seeds(table: Table, *, replicates: bool) -> Table:
    """Give a row to each seed of a table with columns such as `seed0` and `seed1`, or `em_seed0` and `em_seed1`.

    Columns that are only numbered, as 0 and 1 or s1 and s2, count if the user says that they are `replicates`.
    """
    seed_columns = _find_seed_columns(table.names, replicates)
    if not seed_columns:
        return table
    kept = _list_other_columns(table, list(seed_columns))
    if any(columns.shorten_name(name) == "seed" or columns.names_a_score(name) for name in kept):
        return table  # Its rows are runs, and these columns are something else, such as the seeds of two sources.
    for cell in table.rows[-1]:
        if SUMMARY_LABEL.fullmatch(cell) and not cell.endswith("%"):
            raise _make_summary_error(table.origins[-1], cell)

    metric_of = {
        name: (name[: match.start()] + name[match.end() :]).strip(" _-./") for name, match in seed_columns.items()
    }
    unnamed_score = _name_score(table, [name for name, metric in metric_of.items() if not metric])
    headers_by_seed: dict[str, dict[str, str]] = defaultdict(dict)
    for name, match in seed_columns.items():
        headers_by_seed[match[1]][_name_metric(metric_of[name], unnamed_score)] = name
    runs = []
    for origin, record in zip(table.origins, table.to_records(), strict=True):
        shared = {name: record[name] for name in kept}
        for seed, headers in headers_by_seed.items():
            scores = {metric: record[name] for metric, name in headers.items()}
            if any(scores.values()):
                runs.append((origin, shared | {"seed": seed} | scores))
    return _make_table(table, runs)


def unstack_methods(table: Table) -> tuple[Table, list[str]]:
    """Give a row to each number of a table that has a column for each method. Return it with notes that name them."""
    numeric = [name for name in table.names if table.is_numeric(name)]
    measured = _skip_settings(table, [name for name in numeric if not columns.names_a_key(columns.canonicalize(name))])
    methods = [name for name in measured if not columns.names_a_summary(name)]
    if not methods:
        raise InputError(f"--wide takes each column of scores for a method, and {table.path} has none. Remove --wide.")
    if len(methods) == 1 and columns.names_a_score(methods[0]):
        return table, []
    method_column = "group" if table.find("method") else "method"
    score_column = _name_score(table, methods)
    levels = _drop_shared_prefixes([columns.drop_unit(name) for name in methods])
    runs = []
    for origin, record in zip(table.origins, table.to_records(), strict=True):
        shared = {name: cell for name, cell in record.items() if name not in measured}
        for name, level in zip(methods, levels, strict=True):
            if record[name]:
                runs.append((origin, shared | {method_column: level, score_column: _add_unit(record[name], name)}))
    notes = [f"{table.path}: the columns {', '.join(methods)} were read as the levels of {method_column}."]
    summaries = [name for name in measured if name not in methods]
    if summaries:
        notes.append(f"{table.path}: the columns {', '.join(summaries)} were left out, as summaries of the others.")
    return _make_table(table, runs), notes


def drop_summaries(table: Table, seed_header: str | None) -> tuple[Table, list[str]]:
    """Return the table without rows such as `Mean` and `Std. dev.`, and a note if it had any.

    Such a row is a summary if it lacks the seed that others have, if its label stands among numbers, or if it ends
    the table. Any other might be a run, and is refused.
    """
    seeds = [seed if NUMBERED_SEED.fullmatch(seed) else "" for seed in table.text(seed_header)] if seed_header else []
    labels: dict[int, str] = {}
    summaries: set[int] = set()
    for name in table.names:
        cells = table.text(name)
        labelled = _find_labelled_rows(cells, seeds)
        found = {cells[row] for row in labelled}
        labels |= {row: cells[row] for row in labelled}
        if labelled and all(is_number(cell) or cell.lower() in MISSING for cell in set(cells) - found):
            summaries.update(labelled)
    if any(seeds):
        summaries.update(row for row in labels if not seeds[row])
    for row in reversed(range(len(table.rows))):
        label = labels.get(row, "")
        is_lone_label = SUMMARY_LABEL.fullmatch(label) and label != labels.get(row - 1)
        if not (row in summaries or is_lone_label):
            break
        summaries.add(row)
    doubtful = labels.keys() - summaries
    if doubtful:
        raise _make_summary_error(table.origins[min(doubtful)], labels[min(doubtful)])
    if not summaries:
        return table, []
    kept = [row for row in range(len(table.rows)) if row not in summaries]
    if not kept:
        raise InputError(f"{table.path} holds only summaries, such as means. Give it a row for each run.")
    note = f"Rows that summarise others, and were left out: {len(summaries)}, from {table.origins[min(summaries)]}."
    return replace(table, rows=[table.rows[row] for row in kept], origins=[table.origins[row] for row in kept]), [note]


def _find_labelled_rows(cells: Sequence[str], seeds: Sequence[str]) -> list[int]:
    """Return the rows that a column labels as summaries. A word with runs of its own, as mean pooling, is a level."""
    counts = Counter(filter(None, cells))
    words = {cell for cell in counts if SUMMARY_LABEL.fullmatch(cell)}
    if "count" not in map(str.lower, words):  # Outside pandas's `describe`, these are scores.
        words -= {"25%", "50%", "75%"}
    mentions = {cell for cell in counts if SUMMARY_MENTION.search(cell)}
    if not words and not mentions:
        return []
    if any(seeds):
        seeds_of = defaultdict(set)
        for cell, seed in zip(cells, seeds, strict=True):
            seeds_of[cell].add(seed)
        has_several_seeds = len(set(seeds) - {""}) > 1
        with_one_seed = {word for word in words if has_several_seeds and len(seeds_of[word] - {""}) == 1}
        marked = words | mentions
        return [row for row, cell in enumerate(cells) if cell in with_one_seed or (cell in marked and not seeds[row])]
    other_counts = [count for cell, count in counts.items() if cell not in words]
    if not other_counts:
        labels = words if "" in cells else set()
    elif max(other_counts) == 1:  # The column names single runs.
        labels = words | mentions
    else:
        labels = {word for word in words if counts[word] < min(other_counts)}
    return [row for row, cell in enumerate(cells) if cell in labels]


def _make_summary_error(origin: str, label: str) -> InputError:
    return InputError(
        f"{origin}: '{label}' may be a summary of other rows. Delete that row, or if it is a run, give it another name."
    )


def _find_seed_columns(names: Sequence[str], replicates: bool) -> dict[str, re.Match[str]]:
    """Return the columns that are each of one seed, with where their names say so."""
    for pattern in (run_names.SEED, run_names.RUN, TRIAL):
        found = _search_names(pattern, names)
        if len(found) > 1:
            return found
    found = _search_names(re.compile(r"^s?(\d+)$", re.I), names)
    numbers = [int(match[1]) for match in found.values()]
    counts_up = numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))
    return found if replicates and counts_up and 1 < len(found) < len(names) else {}


def _search_names(pattern: re.Pattern[str], names: Sequence[str]) -> dict[str, re.Match[str]]:
    return {match.string: match for match in map(pattern.search, names) if match}


def _list_other_columns(table: Table, stacked: Sequence[str]) -> list[str]:
    """Return the other columns, but for those such as `mean` and `std` that come after the first of these."""
    later = table.names[min(map(table.names.index, stacked)) :]
    dropped = {*stacked, *filter(columns.names_a_summary, later)}
    return [name for name in table.names if name not in dropped]


def _skip_settings(table: Table, names: list[str]) -> list[str]:
    """Drop the first of the columns while they repeat their values, and are needed to tell apart one seed's rows."""
    if "seed" not in map(columns.shorten_name, table.names):
        return names
    distinct_rows = len({tuple(row) for row in table.rows})
    while names and len(set(table.text(names[0]))) <= distinct_rows / 2:
        keys = zip(*(table.text(name) for name in table.names if name not in names), strict=True)
        if len(set(keys)) == distinct_rows:
            break
        names = names[1:]
    return names


def _name_score(table: Table, names: Sequence[str]) -> str:
    """Scores without a name are fractions if they all lie between 0 and 1, and otherwise keep their own unit."""
    values = [value for name in names for value in table.numbers(name) if math.isfinite(value)]
    return f"{SCORE} (fraction)" if all(0 <= value <= 1 for value in values) else SCORE


def _name_metric(rest: str, unnamed_score: str) -> str:
    """Return the header for what is left of a seed's column: nothing, a unit such as `(%)`, or a metric's name."""
    if not rest:
        return unnamed_score
    return rest if re.search(r"\w", rest) else f"{SCORE} {rest}"


def _drop_shared_prefixes(names: list[str]) -> list[str]:
    """Turn `results.baseline` and `results.ours` into `baseline` and `ours`."""
    prefix = re.match(r"[^\W\d]+\.", names[0])
    if prefix and all(name.startswith(prefix[0]) for name in names):
        return _drop_shared_prefixes([name.removeprefix(prefix[0]) for name in names])
    return names


def _add_unit(cell: str, header: str) -> str:
    """Move a header's percent sign to its cell."""
    return f"{cell}%" if columns.PERCENT.search(header) and is_number(cell) and not cell.endswith("%") else cell


def _make_table(source: Table, runs: Sequence[tuple[str, Record]]) -> Table:
    """Make a table of the runs, each of which comes with its origin. With no runs, the source stays as it is."""
    if not runs:
        return source
    return Table.from_records(source.path, [run for _, run in runs], [origin for origin, _ in runs], source.separator)
