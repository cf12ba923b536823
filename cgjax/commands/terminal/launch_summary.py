"""What a launch prints before and after training."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich.filesize import decimal

from cganalysis.store import layout
from cganalysis.store.metrics import Metric
from cgjax.commands.terminal import console
from cgjax.commands.terminal.console import DAY, counted, duration, say
from cgjax.config.grid import FULL_SCALE
from cgjax.engine.mesh import MeshShape
from cgjax.execution import launch_log, rounds, scored_sets, tuning
from cgjax.planning import continuation
from cgjax.planning.cell_plan import CellPlan
from cgjax.planning.plan import Plan
from cgjax.planning.prepare import data_warnings
from cgjax.selection.manipulation import Manipulation, describe
from cgjax.store.checkpoints import DAMAGED

if TYPE_CHECKING:
    import pandas as pd

CELLS_NAMED = 6


def headline(plan: Plan) -> str:
    totals, options = plan.totals, plan.options
    time = f", about {duration(totals['estimated_seconds'])}" if plan.jobs else ""
    share = ""
    if options.host is not None and not options.joined:
        runs = sum(run in plan.pending for job in plan.jobs for run in job.runs)
        share = f", {runs:,} left in shard {options.host}/{options.hosts}"
    return (
        f"{plan.grid.title}: {counted(totals['cells'], 'cell')}, {counted(totals['runs'], 'run')}, "
        f"{totals['runs_done']:,} already done{share}, on {_machines(plan)}{time}"
    )


def describe_continuation(plan: Plan) -> list[str]:
    """Say which runs go on from shorter ones, and which have a shorter one in the store and yet start again."""
    continued: Counter[int] = Counter()
    from_the_start, points_move = [], False
    states = {state.path: state for state in plan.store.final_states}
    for job in plan.jobs:
        runs = [run for run in job.runs if run in plan.pending]
        if job.checkpoint is None:
            from_the_start += runs
        elif job.checkpoint.path in states:
            continued[job.start] += len(runs)
            lane_of = {name: index for index, lane in enumerate(job.checkpoint.lanes) for name in lane}
            state = states[job.checkpoint.path]
            points_move |= any(continuation.find_missing_points(run, state, lane_of.get(run.name, 0)) for run in runs)
    lines = [
        f"Continuing {counted(count, 'shorter run')} from update {update:,}." for update, count in continued.items()
    ]
    if points_move:
        lines.append("Where those did not take a point of the new curves, the curves have their nearest point instead.")
    for reason, count in continuation.explain_restarts(from_the_start, plan.store).items():
        lines.append(f"Starting {counted(count, 'run')} again from update 0, though shorter ones are stored: {reason}.")
    return lines


def _describe_final_states(plan: Plan) -> str:
    """Say whether a later launch could continue this one's runs."""
    cells = [cell for cell in plan.cells if continuation.can_be_continued(cell)]
    if not cells:
        reason = continuation.find_obstacle(plan.cells[0]) or "these runs are too short to be worth saving"
        return f"would start again from update 0: {reason}"
    if not plan.saves_final_states:
        return "would start again from update 0. With --keep-weights, the optimizer's final state is saved for them"
    which = "these" if len(cells) == len(plan.cells) else f"those of {counted(len(cells), 'cell')}"
    return f"can go on from {which}, whose final weights and optimizer state are saved"


def next_round(plan: Plan) -> str:
    left = f"{counted(len(plan.pending), 'run')}, about {duration(plan.totals['estimated_seconds'])}"
    if not plan.adds_seeds:
        return f"The sequential rule needs the other workers' runs too. Helping with the {left}"
    most = max(len(cell.seeds) for cell in plan.cells)
    growing = sum(len(cell.seeds) == most for cell in plan.cells)
    return f"Undecided: going on to {most} seeds in {counted(growing, 'cell')}. That is {left}"


def selections(cells: Iterable[CellPlan]) -> Manipulation:
    """Describe the manifests that these cells will train on."""
    prepared = [cell.prepared for cell in cells]
    return describe(
        (each.label, each.dataset, each.request.settings, each.cell.seeds, each.cell.settings.data.eval_limit)
        for each in prepared
    )


def warnings(plan: Plan, about_selections: Sequence[str] = ()) -> list[str]:
    """Return what the user should know before training: about the data, the selections, the cost and the store."""
    totals, store, notes = plan.totals, plan.store, [*data_warnings(plan.written), *about_selections]
    notes += scored_sets.dev_warnings(plan.written)
    if plan.options.devices and not plan.hardware.accelerator:
        notes.append(
            f"--devices {plan.options.devices} plans for that many of this machine's CPU. For GPUs or TPUs, add "
            "--device-kind, such as --device-kind h100."
        )
    if totals["estimated_seconds"] >= DAY and not (plan.options.devices or plan.options.device_kind):
        smaller = "--scale cpu for a grid's reduced version, or " if plan.grid.scale == FULL_SCALE else ""
        notes.append(
            f"This launch would take about {duration(totals['estimated_seconds'])} on {_machines(plan)}. "
            f"Use {smaller}--set train.updates=N to shorten every run."
            + " --dry-run --device-kind NAME gives its time on a GPU or TPU."
            * (not plan.hardware.accelerator)
        )
    if rounds.has_rule(plan):
        notes.append("These are the runs of the first round. The sequential rule may add seeds, up to its max_seeds.")
    if totals["memory_bytes"] > plan.hardware.memory:
        notes.append(
            f"Even one run needs about {decimal(totals['memory_bytes'])} of memory, and a device has "
            f"{decimal(plan.hardware.memory)} for it. Lower train.batch_size, use a smaller model, or give each run "
            "more devices."
        )
    if totals["host_memory_bytes"] > plan.hardware.host_memory:
        notes.append(
            f"Checkpoints need up to {decimal(totals['host_memory_bytes'])} of the host's memory, which has "
            f"{decimal(int(plan.hardware.host_memory))} for them. Ask for more, as with sbatch --mem."
        )
    if store.needing_weights and (again := len(store.runs().intersection(run.name for run in plan.pending))):
        notes.append(f"{counted(again, 'stored run')} will be trained again for the weights. The stored scores stay.")
    if replaced := launch_log.will_supersede(plan):
        notes.append(
            f"A data or model file was edited, so this launch supersedes {counted(len(replaced), 'stored run')}, each "
            "once its replacement has finished. Reports then leave them out, and only `cgjax prune` removes them."
        )
    return notes + [DAMAGED.format(path) for path in store.checkpoints.unreadable()]


def show_plan(plan: Plan) -> None:
    """Print a dry run's table of cells, and its totals."""
    widths: dict[CellPlan, int] = {}
    seconds: dict[CellPlan, float] = {}
    meshes: dict[CellPlan, set[MeshShape]] = defaultdict(set)
    for job in plan.jobs:
        for run in job.runs:
            meshes[run.cell].add(job.mesh)
        for lane in job.lanes:
            seconds[lane[-1].cell] = seconds.get(lane[-1].cell, 0) + job.seconds * job.mesh.size / len(job.lanes)
            widths |= {run.cell: max(widths.get(run.cell, 0), len(job.lanes)) for run in lane}
    pending = Counter(run.cell for run in plan.pending)
    sharding = {"devices a program": "size", "devices a run": "per_run"} if plan.devices > 1 else {}
    table = console.make_table("cell", "runs", "done", "updates a run", "runs a program", *sharding, "device time")
    for cell in plan.cells:
        runs = len(cell.seeds)
        numbers = (runs, runs - pending[cell], cell.prepared.recipe.updates, widths.get(cell, 0))
        time = duration(seconds[cell]) if cell in seconds else "in a longer run" if cell in widths else "-"
        sizes = (sorted({getattr(mesh, name) for mesh in meshes[cell]}) for name in sharding.values())
        devices = (" or ".join(map(str, found)) or "-" for found in sizes)
        table.add_row(cell.prepared.label, *(f"{number:,}" for number in numbers), *devices, time)
    totals = plan.totals
    say(headline(plan), *describe_continuation(plan))
    console.make_console().print(table)
    lines = {
        "updates": f"{totals['updates']:,}, with {totals['example_passes']:,} example passes",
        "left to train": f"{totals['updates_left']:,} updates in {counted(len(plan.jobs), 'job')}, "
        f"{totals['flops']:.2e} FLOPs",
        "precision": " and ".join(totals["precision"]),
        "memory": f"{decimal(totals['memory_bytes'])} a device, of {decimal(plan.hardware.memory)} usable",
        "host memory": f"up to {decimal(totals['host_memory_bytes'])} for checkpoints",
        "disk": f"up to {decimal(totals['disk_bytes'])} in {plan.store.folder}",
        "estimated time": f"{duration(totals['estimated_seconds'])} ({totals['estimate_note']})",
    }
    if plan.jobs:
        lines["longer runs"] = _describe_final_states(plan)
    if speedup := next(filter(None, (cell.forgone_speedup for cell in plan.cells)), None):
        lines["precision"] += (
            f". This CPU multiplies {speedup:.1f} times as fast in bf16: --set train.precision=bf16 uses that, in runs "
            "with other ids"
        )
    if plan.all_devices > 1 and plan.jobs:
        hours = f"{totals['device_hours']:,.{2 if totals['device_hours'] < 10 else 0}f} device-hours"
        lines["utilisation"] = f"{totals['utilisation']:.1%} of {plan.all_devices} devices, {hours}"
    if longest := totals["longest_runs"]:
        named = [f"{c['label']} ({counted(c['runs'], 'run')} of {c['updates']:,} updates)" for c in longest]
        lines["held down by"] = f"\n{'':<16}".join(console.first_few(named, CELLS_NAMED, "and {} more cells"))
    say(*(f"{name:<15} {value}" for name, value in lines.items()))


def show_results(plan: Plan, results: "pd.DataFrame") -> None:
    """Print each cell's mean and standard deviation over the launched seeds, and say where the report is."""
    done, rows = results[results["status"] == "done"], []
    losers, at_an_edge = tuning.outcome(plan) if tuning.has_search(plan) and len(results) else (set(), "")
    for cell in (cell for cell in plan.cells if not (cell.prepared.cell.tuned and cell.identity in losers)):
        runs = done[done["cell"] == cell.identity]
        seeds = str(len(runs)) if len(runs) >= len(cell.seeds) else f"{len(runs)} of {len(cell.seeds)}"
        rows.append({"cell": cell.prepared.label, "seeds": seeds} | _scores(cell.prepared.metrics, runs))
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    table = console.make_table(*headings)
    for row in rows:
        table.add_row(*(row.get(heading, "-") for heading in headings))
    legend = " (and the best constant output's)" * bool(done.filter(like="constant_").count().any())
    say("", f"{plan.grid.title}: {_kind_of_scores(done)}, mean ± SD over seeds{legend}")
    console.make_console().print(table)
    if losers:
        say("Of each tuned setting, only the value that did best on the dev set is shown.", at_an_edge)
    if rounds.has_rule(plan):
        from cganalysis.analyses.sequential import finding

        say(*map(finding, rounds.progress(plan)))
    if left := len({run.name for run in plan.runs}.difference(results["run"])):
        say(f"This shard is finished. The other shards have {counted(left, 'run')} left.")
    say(f"Results: {plan.store.folder / layout.RESULTS}", f"Report:  {plan.store.folder / layout.REPORT}")


def _kind_of_scores(runs: "pd.DataFrame") -> str:
    in_pool = {name for text in runs["overlap_kept_of"].dropna() for name in text.split(", ")}
    kept_on_purpose = runs.reindex(columns=["data.overlap"])["data.overlap"].eq("keep").any()
    return "scores, not held out" if kept_on_purpose and "gen" in in_pool else "held-out scores"


def _scores(metrics: Sequence[Metric], runs: "pd.DataFrame") -> dict[str, str]:
    """Return a row's texts by heading: each metric, with any constant baseline, and the main one on the test set."""
    main, shown = metrics[0], {}
    for metric in (*metrics, main._replace(name=f"test_{main.name}", label=f"test {main.label}")):
        scores = runs.reindex(columns=[metric.name, f"constant_{metric.name}"])
        values, baselines = (column.dropna() for _, column in scores.items())
        if len(values):
            text = console.metric_value(metric, values.mean())
            text += f" ± {console.metric_value(metric, values.std())}" if len(values) > 1 else ""
            text += f" ({console.metric_value(metric, baselines.iloc[0])})" if len(baselines) else ""
            shown[console.metric_heading(metric)] = text
    return shown


def _machines(plan: Plan) -> str:
    hosts = len(plan.timetable)
    return f"{hosts} hosts of " * (hosts > 1) + plan.totals["devices"]
