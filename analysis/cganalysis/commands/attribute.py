"""`cganalysis attribute`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cganalysis.commands.shared import options
from cganalysis.io.errors import InputError

if TYPE_CHECKING:
    from cganalysis.analyses.links import Study
    from cganalysis.results.runs import Runs
    from cganalysis.store.metrics import Metric

CONFIRMED_BY_DEFAULT = 5
FIRST_FRESH_SEED = 100_001


def attribute(
    paths: Annotated[list[str], typer.Argument(metavar="DIR...", help="Stores with runs of select.strategy = halves.")],
    fdr: Annotated[str, typer.Option(metavar="RATE", help="The false-discovery rate.")] = "5%",
    top: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="How many candidates to show, to confirm, or to put in the manifest."),
    ] = None,
    ranking: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write the ranked candidates.")] = None,
    links: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write every link.")] = None,
    confirm: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="Write the grid that leaves out each leading candidate.")
    ] = None,
    compare: Annotated[
        Path | None,
        typer.Option(metavar="FILE.toml", help="Write the grid that compares ranked, random and greedy manifests."),
    ] = None,
    num_seeds: Annotated[int, typer.Option(metavar="N", min=2, max=1000, help="Fresh seeds in those grids.")] = 5,
    publish: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the outcomes beside a copy of results.csv.")
    ] = None,
    metric: options.Metric = "",
    where: options.Where = None,
    as_json: options.Json = False,
) -> None:
    """Which training examples help or harm which evaluation examples, from runs on random halves of the candidates."""
    filters, rate = options.parse_filters(where), options.parse_amount("--fdr", fdr).value
    if rate > 0.5:
        raise InputError(f"--fdr {fdr} is over one half. Write it as 5% or 0.05.")
    _check_outputs({"--ranking": ranking, "--links": links}, ".csv")
    _check_outputs({"--confirm": confirm, "--compare": compare}, ".toml")

    from cganalysis.analyses import attribution
    from cganalysis.analyses.assembly import Report
    from cganalysis.commands.shared import selection
    from cganalysis.render.tables import runs_to_csv

    runs, score = selection.load_runs(paths, "utf-8", filters, metric)
    cell, study = _load_study(runs, score, rate)
    files, notes = {}, []
    if ranking:
        files[ranking] = runs_to_csv(study.ranking)
    if links:
        files[links] = runs_to_csv(study.links.drop(columns=["candidate", "example"]))
    if confirm:
        files[confirm] = _write_confirmation(cell, study, score, top, num_seeds, confirm)
    if compare:
        files[compare] = _write_comparison(cell, study, score, top, num_seeds, compare)
    _save(files)
    for path in files:
        launch = shlex.join(["cgjax", "launch", "--grid", str(path), "--out", paths[0]])
        notes.append(f"Wrote {path}. Run it with: {launch}" if path in (confirm, compare) else f"Wrote {path}.")
    if publish:
        notes.append(f"Wrote {_publish(runs, study, score, publish)}.")

    follow_ups = Report(runs, "").of_kinds(["confirmation", "ranking"])
    data: dict[str, Any] = {}
    if as_json:
        data = {"metric": score.name, **study.to_json(), "confirmation": [], "comparisons": []}
        for section in follow_ups:
            if section.spec.kind == "confirmation":
                data["confirmation"] += section.data
            else:
                data["comparisons"].append(section.data)
    described = attribution.describe(cell, study, score, top or attribution.SHOWN)
    selection.print_results([described, *follow_ups], data, as_json, notes)


def _check_outputs(paths: dict[str, Path | None], ending: str) -> None:
    named = {flag: path for flag, path in paths.items() if path}
    for flag, path in named.items():
        if path.suffix.lower() != ending:
            raise InputError(f"{flag} {path} must end with {ending}.")
    if len({path.resolve() for path in named.values()}) < len(named):
        raise InputError(f"{' and '.join(named)} name the same file. Give each its own.")


def _load_study(runs: "Runs", metric: "Metric", fdr: float) -> tuple["Runs", "Study"]:
    from cganalysis.analyses.attribution import find_studies
    from cganalysis.analyses.links import Study
    from cganalysis.results import exclusions, grids
    from cganalysis.results.attribution import load_outcomes
    from cganalysis.results.wording import first_few
    from cganalysis.stats.estimates import CannotEstimate

    if "halves" not in runs.levels("select.strategy"):
        raise InputError("No run has select.strategy = 'halves'. Launch a grid with that strategy, and name its store.")
    cells = find_studies(grids.identify_cells(runs if runs.keeps_tuning_losers else exclusions.keep_best_on_dev(runs)))
    if len(cells) > 1:
        names = first_few(f"{cell.title} (cell={cell.frame['cell'].iloc[0]})" for cell in cells)
        raise InputError(f"There are {len(cells)} cells of halves: {names}. Choose one with --where.")
    try:
        return cells[0], Study(load_outcomes(cells[0], metric), fdr)
    except CannotEstimate as reason:
        raise InputError(f"No links can be found, because {reason}.") from None


def _write_confirmation(cell: "Runs", study: "Study", metric: "Metric", top: int | None, seeds: int, path: Path) -> str:
    from cganalysis.render import follow_up

    if not study.leading:
        raise InputError("--confirm has no link to test. Launch more seeds of the study, or raise --fdr.")
    header = _write_header(cell, "The leading links, tested on fresh seeds by leaving each candidate out.", seeds, path)
    return follow_up.write_confirmation(study, top or CONFIRMED_BY_DEFAULT, metric.name, header)


def _write_comparison(cell: "Runs", study: "Study", metric: "Metric", top: int | None, seeds: int, path: Path) -> str:
    from cganalysis.analyses.links import Study
    from cganalysis.render import follow_up

    outcomes = study.outcomes
    held_back = outcomes.find_held_back()
    if not held_back.any():
        raise InputError("--compare holds back every second example of a category, and no category has two.")
    ranking = Study(outcomes.select_examples(~held_back), study.fdr).ranking
    size = top or int((ranking["gain"] > 0).sum())
    if not 0 < size < len(ranking):
        raise InputError(
            f"--compare would choose {size:,} of the {len(ranking):,} candidates. Set another number with --top."
        )
    header = _write_header(cell, f"The {size:,} best candidates, against as many random and greedy ones.", seeds, path)
    names = outcomes.candidates["name"].loc[ranking.index[:size]].tolist()
    return follow_up.write_comparison(names, outcomes.set_name, metric.name, header)


def _write_header(cell: "Runs", description: str, seeds: int, path: Path) -> str:
    from cganalysis.render import follow_up

    record = cell.sources.records.get(cell.done["run"].iloc[0])
    if record is None:
        raise InputError(f"{path} needs the study's full settings. Name the --out folder of its launch, not a copy.")
    first = max(FIRST_FRESH_SEED, int(cell.frame["seed"].max()) + 1)
    fresh = [seed % 2**32 for seed in range(first, first + seeds)]
    return follow_up.write_header(record, description, fresh, path.parent)


def _save(files: dict[Path, str]) -> None:
    """Write the files, over none but earlier ones of their kind, which have the same first line."""
    try:
        for path, text in files.items():
            first_line = text.encode().splitlines()[:1]
            if path.exists() and path.read_bytes().splitlines()[:1] not in ([], first_line):
                raise InputError(f"{path} exists, and this command did not write it. Name another file.")
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
    except OSError as error:
        raise InputError(f"Cannot write {error.filename}: {error.strerror}. Name another file.") from None


def _publish(runs: "Runs", study: "Study", metric: "Metric", folder: Path) -> Path:
    """Publish the outcomes of the study and of its follow-ups, with no text but the sources that have links."""
    from cganalysis.results.attribution import load_outcomes, publish
    from cganalysis.results.grouping import split_by
    from cganalysis.stats.estimates import estimator

    others = runs.only(runs.frame["select.strategy"] != "halves")
    loaded = [estimator(load_outcomes)(cell, metric) for cell in split_by(others, ["cell"])]
    linked = [*study.leading, *study.category_links["candidate"]]
    outcomes = [study.outcomes.without_texts(linked, study.links["example"])]
    outcomes += [each.without_texts((), ()) for each in loaded if each]
    try:
        return publish(outcomes, metric, folder)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Name another folder.") from None
