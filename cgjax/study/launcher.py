"""A launch from start to end. Slow imports wait until the input has passed the checks that need none."""

import json
from pathlib import Path

from cgjax.store.writer import Store
from cgjax.study.grid import Grid
from cgjax.study.prepare import cautions, prepare

INTERRUPTED = 130


def launch(
    grid: Grid, out: Path, *, dry_run: bool, as_json: bool, most_runs: int | None, checkpoint_seconds: float
) -> int:
    """Return the exit status."""
    store = Store(out)
    cells = prepare(grid)

    from cgjax.study import display, hardware
    from cgjax.study.plan import Plan

    if not dry_run:
        hardware.cache_programs()
    plan = Plan.of(grid, cells, store, most_runs)
    console, errors = display.make_console(), display.make_console(stderr=True)
    if as_json:
        print(json.dumps(plan.totals))
    elif dry_run:
        display.show_plan(plan, console)
    else:
        console.print(display.headline(plan), soft_wrap=True)
    for warning in cautions(cells) + display.warnings(plan):
        errors.print(f"warning: {warning}", style="yellow", soft_wrap=True)
    if dry_run:
        return 0

    import cganalysis
    from cgjax.study import runner
    from cgjax.study.progress import Progress

    with store.writing():
        try:
            with Progress(plan, console) as progress:
                runner.run(plan, progress, checkpoint_seconds)
        except KeyboardInterrupt:
            errors.print(f"Interrupted. The same command resumes from what is in {store.folder}.", soft_wrap=True)
            return INTERRUPTED
        stored = cganalysis.open_store(store.folder)
        report = cganalysis.write_report(stored, store.folder)
    results = stored.results()
    display.show_results(plan, results, console)
    console.print(f"Results: {report.with_name('results.csv')}\nReport:  {report}", soft_wrap=True)
    launched = results[results["run"].isin(stored.grids[grid.slug]["runs"])]
    return int((launched["status"] != "done").any())
