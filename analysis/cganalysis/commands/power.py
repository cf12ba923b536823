"""`cganalysis power`."""

from dataclasses import replace
from typing import Annotated, Literal

import typer

from cganalysis.commands.shared import options
from cganalysis.io.errors import InputError

DEFAULT_EFFECTS = {"contrast": "3%", "slope": "1%"}


def power(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[DIR|FILE.csv]...", help="A pilot's results. Or give --sd.")
    ] = None,
    test: Annotated[
        Literal["contrast", "tost", "slope"],
        typer.Option(
            help="Show that two cells differ, that they are equivalent, or that two data sets' slopes differ."
        ),
    ] = "contrast",
    between: Annotated[
        str | None, typer.Option(metavar="COL=A,B", help="The pilot's two cells, or for slopes dataset=A,B.")
    ] = None,
    effect: Annotated[
        str | None,
        typer.Option(
            metavar="2%",
            help="The least difference that matters. Default: 3%, or for slopes 1%. For tost, the true one: 0.",
        ),
    ] = None,
    margin: Annotated[str | None, typer.Option(metavar="3%", help="Of tost. Default: 3%.")] = None,
    sd: Annotated[
        str | None, typer.Option(metavar="1.6%", help="Between a cell's seeds, or with --paired their differences.")
    ] = None,
    target: Annotated[float, typer.Option("--power", metavar="P", min=0.5, max=0.99, help="The power wanted.")] = 0.8,
    comparisons: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=10**6,
            help="Tests that share the 5% level. Default: 1, or a pilot's pairs of slopes.",
        ),
    ] = None,
    per: Annotated[Literal["signature", "log-n"], typer.Option(help="What a pilot's slopes are per.")] = "log-n",
    metric: options.Metric = "",
    paired: options.Paired = False,
    where: options.Where = None,
    replicates: options.Replicates = False,
    wide: options.Wide = None,
    encoding: options.Encoding = "utf-8",
    as_json: options.Json = False,
) -> None:
    """The seeds that a test needs, from a pilot or a stated SD, and the launch that adds them."""
    if bool(paths) == bool(sd):
        raise InputError("The noise comes from a pilot or from --sd. Give one of the two.")
    if sd and (between or where or metric):
        raise InputError("--between, --where and --metric choose from a pilot, and --sd stands for one. Remove them.")
    if sd and not effect and test != "tost":
        raise InputError("Without a pilot, the difference to detect must be stated. Add --effect, as in --effect 2%.")
    if margin and test != "tost":
        raise InputError("--margin belongs to an equivalence test. Add --test tost, or use --effect.")
    if paired and test == "slope":
        raise InputError("Two data sets' slopes are not paired by seed. Remove --paired.")
    if paths and not between and test != "slope":
        raise InputError("Name the pilot's two cells, as in --between n_unique=1000,2000.")
    filters, sides = options.parse_filters(where), options.parse_choice("--between", between or "dataset", 2)
    amounts = _read_amounts(test, effect, margin, sd)

    from cganalysis.analyses.estimating import find_floor, make_stats_keywords
    from cganalysis.analyses.power import find_seed_slopes, plan_from_pilot, plan_from_sd
    from cganalysis.commands.shared import selection
    from cganalysis.stats import Question

    values = {"effect": 0.0, "margin": 0.0} | {name: amount.value for name, amount in amounts.items()}
    question = Question(test, values["effect"], values["margin"], paired, target, comparisons or 1)
    if not paths:
        section = plan_from_sd(question, values["sd"], amounts["sd"].percent)
        selection.print_results([section], section.data, as_json)
        return
    runs, score = selection.load_runs(
        paths, encoding, filters, metric, preferred="ta" if test == "slope" else "em", replicates=replicates, wide=wide
    )
    if test in DEFAULT_EFFECTS and not effect:
        if not score.is_share:
            raise InputError(f"Give the least difference in {score.name} that matters with --effect, in its own unit.")
        runs = runs.with_notes(
            f"The plan is for a difference of {DEFAULT_EFFECTS[test]}. Set the least that matters with --effect."
        )
    for amount in amounts.values():
        amount.convert(score.name, is_proportion=score.is_share)  # It refuses the wrong unit.
    selection.check_seeds(runs, "--paired", paired)
    if test == "slope":
        both, names = selection.find_two_sweeps(runs, sides)
        samples, pairs = find_seed_slopes(runs, score, names, per)
        question = replace(question, comparisons=comparisons or pairs)
    else:
        both, cells = selection.find_two_cells(runs, selection.complete_choice(runs, "--between", sides, 2))
        samples = [cell.sample(score.name) for cell in cells.values()]
    question = replace(question, floor=find_floor([both], score), **make_stats_keywords([both], score))
    section = plan_from_pilot(both, score, question, samples)
    selection.print_results([section], section.data, as_json)


def _read_amounts(test: str, effect: str | None, margin: str | None, sd: str | None) -> dict[str, options.Amount]:
    """Return those of `effect`, `margin` and `sd` that were given or have a default."""
    amounts = {}
    effect = effect or DEFAULT_EFFECTS.get(test)
    if effect:
        amounts["effect"] = options.parse_amount("--effect", effect, positive=False)
    if test == "tost":
        amounts["margin"] = options.parse_amount("--margin", margin or "3%")
    if sd:
        amounts["sd"] = options.parse_amount("--sd", sd)
        nonzero = [amount for amount in amounts.values() if amount.value]
        if len({amount.percent for amount in nonzero}) > 1:
            typed = " and ".join(f"{amount.flag} {amount.text}" for amount in nonzero)
            raise InputError(f"{typed} are in different units. Give a percent sign to all or none.")
    return amounts
