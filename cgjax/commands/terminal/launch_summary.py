"""What a launch prints before and after training."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from rich.filesize import decimal
from rich.table import Table

from cganalysis.store import layout
from cganalysis.store.metrics import Metric
from cgjax.commands.terminal import console
from cgjax.commands.terminal.console import DAY, counted, duration, say
from cgjax.config.grid import FULL_SCALE
from cgjax.execution import first_stage, launch_log, launcher, rounds, scored_sets
from cgjax.planning import continuation
from cgjax.planning.cell_plan import CellPlan
from cgjax.planning.jobs import Job
from cgjax.planning.plan import Plan
from cgjax.planning.prepare import list_data_warnings
from cgjax.selection.manipulation import Manipulation, describe
from cgjax.store.checkpoints import DAMAGED

if TYPE_CHECKING:
    import pandas as pd

CELLS_NAMED = 6


def format_headline(plan: Plan) -> str:
    totals, options = plan.totals, plan.options
    time = f", about {duration(totals['estimated_seconds'])}" if plan.jobs else ""
    in_shard = ""
    if options.host is not None and not options.joined:
        runs = sum(run in plan.pending for job in plan.jobs for run in job.runs)
        in_shard = f", {runs:,} left in shard {options.host}/{options.hosts}"
    return (
        f"{plan.grid.title}: {counted(totals['cells'], 'cell')}, {counted(totals['runs'], 'run')}, "
        f"{totals['runs_done']:,} already done{in_shard}, on {_describe_machines(plan)}{time}"
    )


def describe_continuation(plan: Plan) -> list[str]:
    """Say which runs go on from shorter ones, and which have a shorter one in the store and yet start again."""
    states = {state.path: state for state in plan.store.final_states}
    continued: Counter[int] = Counter()
    from_the_start, points_move = [], False
    for job in plan.jobs:
        runs = [run for run in job.runs if run in plan.pending]
        if job.checkpoint is None:
            from_the_start += runs
        elif job.checkpoint.path in states:
            continued[job.start] += len(runs)
            if continuation.lacks_points(job.checkpoint, states[job.checkpoint.path], runs):
                points_move = True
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


def describe_round(plan: Plan) -> str:
    left = f"{counted(len(plan.pending), 'run')}, about {duration(plan.totals['estimated_seconds'])}"
    if not plan.adds_seeds:
        return f"The sequential rule needs the other workers' runs too. Helping with the {left}"
    seeds = max(len(cell.seeds) for cell in plan.cells)
    growing = sum(len(cell.seeds) == seeds for cell in plan.cells)
    return f"Undecided: going on to {seeds} seeds in {counted(growing, 'cell')}. That is {left}"


def describe_selections(cells: Iterable[CellPlan]) -> Manipulation:
    """Describe the manifests that these cells will train on."""
    prepared = [cell.prepared for cell in cells]
    return describe(
        (each.label, each.dataset, each.request.settings, each.cell.seeds, each.cell.settings.data.eval_limit)
        for each in prepared
    )


def warnings(plan: Plan, about_selections: Sequence[str] = ()) -> list[str]:
    """Return what the user should know before training: about the data, the selections, the cost and the store."""
    return [
        *list_data_warnings(plan.grid_cells),
        *first_stage.describe_leaks(plan.grid_cells),
        *about_selections,
        *scored_sets.dev_warnings(plan.grid_cells),
        *_warn_about_cost(plan),
        *_warn_about_store(plan),
    ]


def _warn_about_cost(plan: Plan) -> Iterator[str]:
    totals, options, hardware = plan.totals, plan.options, plan.hardware
    if options.devices and not hardware.accelerator:
        yield (
            f"--devices {options.devices} plans for that many of this machine's CPU. For GPUs or TPUs, add "
            "--device-kind, such as --device-kind h100."
        )
    if totals["estimated_seconds"] >= DAY and not (options.devices or options.device_kind):
        smaller = "--scale cpu for a grid's reduced version, or " if plan.grid.scale == FULL_SCALE else ""
        faster = "" if hardware.accelerator else " --dry-run --device-kind NAME gives its time on a GPU or TPU."
        yield (
            f"This launch would take about {duration(totals['estimated_seconds'])} on {_describe_machines(plan)}. "
            f"Use {smaller}--set train.updates=N to shorten every run.{faster}"
        )
    if rounds.has_sequential_rule(plan):
        yield "These are the runs of the first round. The sequential rule may add seeds, up to its max_seeds."
    if totals["memory_bytes"] > hardware.memory:
        yield (
            f"Even one run needs about {decimal(totals['memory_bytes'])} of memory, and a device has "
            f"{decimal(hardware.memory)} for it. Lower train.batch_size, use a smaller model, or give each run "
            "more devices."
        )
    if totals["host_memory_bytes"] > hardware.host_memory:
        yield (
            f"Checkpoints need up to {decimal(totals['host_memory_bytes'])} of the host's memory, which has "
            f"{decimal(int(hardware.host_memory))} for them. Ask for more, as with sbatch --mem."
        )


def _warn_about_store(plan: Plan) -> Iterator[str]:
    store = plan.store
    again = store.runs().intersection(run.name for run in plan.pending) if store.needing_weights else set()
    if again:
        yield f"{counted(len(again), 'stored run')} will be trained again for the weights. The stored scores stay."
    replaced = launch_log.predict_superseded(plan)
    if replaced:
        yield (
            f"A data or model file was edited, so this launch supersedes {counted(len(replaced), 'stored run')}, each "
            "once its replacement has finished. Reports then leave them out, and only `cgjax prune` removes them."
        )
    for path in store.checkpoints.unreadable():
        yield DAMAGED.format(path)


def show_plan(plan: Plan) -> None:
    """Print a dry run's table of cells, and its totals."""
    say(format_headline(plan), *describe_continuation(plan))
    console.make_console().print(_tabulate_cells(plan))
    say(*(f"{name:<15} {value}" for name, value in _describe_totals(plan).items()))


def _tabulate_cells(plan: Plan) -> Table:
    jobs_of: dict[CellPlan, set[Job]] = defaultdict(set)
    device_seconds: dict[CellPlan, float] = defaultdict(float)  # A lane's time counts for its longest run.
    for job in plan.jobs:
        for run in job.runs:
            jobs_of[run.cell].add(job)
        for lane in job.lanes:
            device_seconds[lane[-1].cell] += job.seconds * job.mesh.size / len(job.lanes)
    pending = Counter(run.cell for run in plan.pending)
    mesh_headings = ["devices a program", "devices a run"] if plan.devices > 1 else []
    table = console.make_table("cell", "runs", "done", "updates a run", "runs a program", *mesh_headings, "device time")
    for cell in plan.cells:
        jobs, runs = jobs_of[cell], len(cell.seeds)
        widest = max((len(job.lanes) for job in jobs), default=0)
        row = [f"{number:,}" for number in (runs, runs - pending[cell], cell.prepared.recipe.updates, widest)]
        if mesh_headings:
            row += [_list_sizes(job.mesh.size for job in jobs), _list_sizes(job.mesh.per_run for job in jobs)]
        if cell in device_seconds:
            row.append(duration(device_seconds[cell]))
        else:
            row.append("in a longer run" if jobs else "-")
        table.add_row(cell.prepared.label, *row)
    return table


def _list_sizes(sizes: Iterable[int]) -> str:
    return " or ".join(map(str, sorted(set(sizes)))) or "-"


def _describe_totals(plan: Plan) -> dict[str, str]:
    totals = plan.totals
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
    speedups = [cell.forgone_speedup for cell in plan.cells if cell.forgone_speedup]
    if speedups:
        lines["precision"] += (
            f". This CPU multiplies {speedups[0]:.1f} times as fast in bf16: --set train.precision=bf16 uses that, in "
            "runs with other ids"
        )
    if plan.all_devices > 1 and plan.jobs:
        decimals = 2 if totals["device_hours"] < 10 else 0
        hours = f"{totals['device_hours']:,.{decimals}f} device-hours"
        lines["utilisation"] = f"{totals['utilisation']:.1%} of {plan.all_devices} devices, {hours}"
    if totals["longest_runs"]:
        named = [
            f"{cell['label']} ({counted(cell['runs'], 'run')} of {cell['updates']:,} updates)"
            for cell in totals["longest_runs"]
        ]
        lines["held down by"] = f"\n{'':<16}".join(console.first_few(named, CELLS_NAMED, "and {} more cells"))
    return lines


def show_results(plan: Plan, results: "pd.DataFrame") -> None:
    """Print each cell's mean and standard deviation over the launched seeds, and say where the report is."""
    done = results[results["status"] == "done"]
    losers, at_an_edge = launcher.find_tuning_losers(plan) if len(results) else (set(), "")
    rows = []
    for cell in plan.cells:
        if cell.prepared.cell.tuned and cell.identity in losers:
            continue
        runs = done[done["cell"] == cell.identity]
        seeds = str(len(runs)) if len(runs) >= len(cell.seeds) else f"{len(runs)} of {len(cell.seeds)}"
        rows.append({"cell": cell.prepared.label, "seeds": seeds} | _format_scores(cell.prepared.metrics, runs))
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    table = console.make_table(*headings)
    for row in rows:
        table.add_row(*(row.get(heading, "-") for heading in headings))
    has_baselines = done.filter(like="constant_").count().any()
    legend = " (and the best constant output's)" if has_baselines else ""
    say("", f"{plan.grid.title}: {_name_kind_of_scores(done)}, mean ± SD over seeds{legend}")
    console.make_console().print(table)
    if losers:
        say("Of each tuned setting, only the value that did best on the dev set is shown.", at_an_edge)
    if rounds.has_sequential_rule(plan):
        from cganalysis.analyses.sequential import finding

        say(*map(finding, rounds.evaluate_rules(plan)))
    left = len({run.name for run in plan.runs}.difference(results["run"]))
    if left:
        say(f"This shard is finished. The other shards have {counted(left, 'run')} left.")
    say(f"Results: {plan.store.folder / layout.RESULTS}", f"Report:  {plan.store.folder / layout.REPORT}")


def _name_kind_of_scores(runs: "pd.DataFrame") -> str:
    in_pool = {name for text in runs["overlap_kept_of"].dropna() for name in text.split(", ")}
    kept_on_purpose = _read_column(runs, "data.overlap").eq("keep").any()
    return "scores, not held out" if kept_on_purpose and "gen" in in_pool else "held-out scores"


def _format_scores(metrics: Sequence[Metric], runs: "pd.DataFrame") -> dict[str, str]:
    """Return a row's texts by heading: each metric, with any constant baseline, and the main one on the test set."""
    main = metrics[0]
    on_test_set = main._replace(name=f"test_{main.name}", label=f"test {main.label}")
    shown = {}
    for metric in (*metrics, on_test_set):
        values, baselines = _read_column(runs, metric.name), _read_column(runs, f"constant_{metric.name}")
        if values.empty:
            continue
        text = console.metric_value(metric, values.mean())
        if len(values) > 1:
            text += f" ± {console.metric_value(metric, values.std())}"
        if len(baselines):
            text += f" ({console.metric_value(metric, baselines.iloc[0])})"
        shown[console.metric_heading(metric)] = text
    return shown


def _read_column(runs: "pd.DataFrame", name: str) -> "pd.Series":
    """Return the values that a column has. One that is absent has none."""
    return runs.reindex(columns=[name])[name].dropna()


def _describe_machines(plan: Plan) -> str:
    hosts = len(plan.timetable)
    return f"{hosts} hosts of {plan.totals['devices']}" if hosts > 1 else plan.totals["devices"]
