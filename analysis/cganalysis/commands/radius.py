"""`cganalysis radius`."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cganalysis.commands.shared.options import Encoding
from cganalysis.io.errors import InputError
from cganalysis.io.text import UTF8

if TYPE_CHECKING:
    from cganalysis.geometry.summary import CoverageSummary

Terms = Annotated[
    list[str] | None,
    typer.Option(
        "--distance",
        metavar="KIND[:COLUMNS[:WEIGHT]]",
        help="euclidean, cosine, hamming, ordered or jaccard. Repeat it to add terms, as in --distance euclidean:x,y "
        "--distance hamming:object:0.5. Default: Euclidean on the numbers plus Hamming on the text.",
    ),
]


def radius(
    train: Annotated[Path, typer.Argument(metavar="TRAIN", help="A CSV or .npy file with a row for each episode.")],
    evaluation: Annotated[
        Path | None,
        typer.Argument(metavar="EVALUATION", help="The contexts to cover. Default: leave each of TRAIN's out."),
    ] = None,
    terms: Terms = None,
    dimension: Annotated[float | None, typer.Option(metavar="D", help="For D_eff. Default: estimated.")] = None,
    success: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="EVALUATION's success rates, for the transfer check.")
    ] = None,
    encoding: Encoding = UTF8,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Measure the coverage radius, intrinsic dimension and D_eff of a set of contexts."""
    from cganalysis.commands.shared.distance import Distance, check_size
    from cganalysis.geometry.neighbours import SAMPLE
    from cganalysis.io.context_file import read_context_file

    if dimension is not None and not 0 < dimension < math.inf:
        raise InputError(f"--dimension cannot be {dimension:g}. Give a positive number, or leave it to be estimated.")
    if success and not evaluation:
        raise InputError("--success names a column of the evaluation file. Give that file after TRAIN.")
    first, *others = (read_context_file(path, encoding) for path in (train, evaluation) if path)
    scores = [others[0].column(success)] if success else []
    errors = 1 - others[0].scores(scores[0], 0, 1) if success else None
    distance = Distance.parse(terms or (), first, [first.find(name) or name for name in scores])
    check_size(len(first), len(others[0]) if others else SAMPLE, "Use a sample of the evaluation contexts.")
    contexts = distance.contexts(*others, scores=scores)

    from cganalysis.geometry.summary import summarize
    from cganalysis.stats import plain

    found = summarize(*contexts, known_dimension=dimension, errors=errors)
    if as_json:
        print(json.dumps({"distance": str(distance), **plain(found)}, indent=2))
    else:
        print(f"distance: {distance}", *_describe(found, bool(evaluation), dimension), sep="\n")


def _describe(found: "CoverageSummary", has_pool: bool, dimension: float | None) -> Iterator[str]:
    from cganalysis.analyses.values import PValue, Value, to_percent, to_value
    from cganalysis.stats import Spearman

    cover = found.cover
    yield f"training: {found.episodes:,} episodes in {found.contexts:,} distinct contexts"
    yield f"evaluation: {cover.size:,} {'contexts' if has_pool else 'training contexts, each left out in turn'}"
    yield f"radius: {cover.radius:.4g} (a lower bound, if those are a sample)"
    quantiles = ", ".join(f"{quantile:.0%} within {limit:.4g}" for quantile, limit in cover.quantiles.items())
    yield f"nearest distance: mean {cover.mean:.4g}, {quantiles}"
    for name, estimate in found.dimension.items():
        yield f"dimension from {name}: {to_value(estimate)}"
    basis = f"{dimension:g}" if dimension else "the dimension from neighbours"
    yield f"D_eff: {found.d_eff:.4g} (with {basis})" if isinstance(found.d_eff, float) else f"D_eff: {found.d_eff}"
    check = found.transfer
    if check:
        ranks = check.correlation
        rho = f"{ranks.rho:.3f} ({PValue(ranks.p, exact=True).clause})" if isinstance(ranks, Spearman) else ranks
        yield f"error: {to_percent(check.error)}; Spearman's rho with the nearest distance: {rho}"
        for each in check.bins:
            error = Value(each.error, *each.interval, percent=True)
            yield f"  {each.contexts:,} contexts at about {each.distance:.3g}: {error}"
        yield f"empirical Lipschitz constant: {check.lipschitz:.4g}"
        empty = " (which says nothing)" if check.bound >= 1 else ""
        bounds = to_percent(check.bound), to_percent(check.mean_bound)
        yield f"bound on error: {bounds[0]} from the radius{empty}, {bounds[1]} from the mean distance"
    yield from (f"warning: {warning}" for warning in found.warnings)
