"""`cgjax launch`: checks its flags and loads the grid. Imports are late, so that bad input is refused at once."""

import gc
import os
import re
import signal
import sys
from typing import Annotated, NoReturn

import typer

from cgjax.commands.shared.options import Overrides, Scale
from cgjax.errors import InputError, LaunchError
from cgjax.planning import device_kinds
from cgjax.planning.options import Options

MAX_HOSTS = 4096


def launch(
    grid: Annotated[str, typer.Option(metavar="NAME|FILE.toml", help="A shipped grid (see `cgjax grids`) or a file.")],
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="The store: a folder or gs://. Default: runs/GRID[-SCALE].")
    ] = None,
    seeds: Annotated[str | None, typer.Option(metavar="42,123", help="Use these seeds instead of the grid's.")] = None,
    num_seeds: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=100_000, help="Shorten or extend the seeds, in a fixed way.")
    ] = None,
    overrides: Overrides = None,
    scale: Scale = "full",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan and its cost, and train nothing.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the dry run as one JSON object.")] = False,
    hosts: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=MAX_HOSTS, help="Plan a dry run for N hosts.")
    ] = None,
    devices: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=256, help="Plan a dry run for N devices a host.")
    ] = None,
    device_kind: Annotated[
        str | None, typer.Option(metavar="NAME", help="Plan a dry run for this GPU or TPU, such as h100 or tpu-v5e.")
    ] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Be worker I of N, counted from 0, and train its share.")
    ] = None,
    distributed: Annotated[
        bool, typer.Option("--distributed", help="Join the hosts of this Slurm step, TPU pod or Kubernetes Job.")
    ] = False,
    coordinator: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Join the other shards at this address of shard 0.")
    ] = None,
    runs_per_program: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="At most N runs at once on a device. Default: what fits.")
    ] = None,
    devices_per_run: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Share each run among N devices. Default: the plan decides.")
    ] = None,
    checkpoint_minutes: Annotated[float, typer.Option(metavar="M", min=0, help="The time between checkpoints.")] = 10,
    keep_weights: Annotated[
        bool, typer.Option("--keep-weights", help="Save each run's final weights, and what a longer run goes on from.")
    ] = False,
    tensorboard: Annotated[bool, typer.Option("--tensorboard", help="Write curves to DIR/tensorboard.")] = False,
    deterministic: Annotated[
        bool, typer.Option("--deterministic", help="Make a GPU give the same bits every time. It is slower.")
    ] = False,
) -> None:
    """Train a grid's runs, then write results.csv and report.html. The same command again resumes.

    Exit status: 0 if every run finished, 1 if some failed or could not be trained, 2 for bad input.
    """
    from cgjax.config import grid as grids
    from cgjax.config.seeds import parse_seeds

    if not dry_run:
        _refuse_planning_flags(as_json=as_json, hosts=hosts, devices=devices, device_kind=device_kind)
    if shard is not None and (hosts or (distributed and not coordinator)):
        other_flag = "--hosts" if hosts else "--distributed"
        raise InputError(f"--shard and {other_flag} both say where to run. Remove one.")
    if coordinator:
        _check_address(coordinator)
        if not shard:
            raise InputError("--coordinator needs this host's place among the others. Add --shard I/N.")
    host = None
    if shard is not None:
        host, hosts = _parse_shard(shard)
    options = Options(
        runs_per_program=runs_per_program,
        devices_per_run=devices_per_run,
        checkpoint_minutes=checkpoint_minutes,
        keep_weights=keep_weights,
        tensorboard=tensorboard,
        deterministic=deterministic,
        hosts=hosts or 1,
        host=host,
        joined=distributed or bool(coordinator),
        devices=devices,
        device_kind=None if device_kind is None else device_kinds.named(device_kind),
    )
    seed_list = None if seeds is None else parse_seeds(seeds)
    loaded = grids.load(grid, scale, overrides or (), seed_list, num_seeds)

    from cgjax.commands.shared import launching

    out = out or loaded.default_store
    if dry_run:
        return launching.dry_run(loaded, out, options, as_json=as_json)
    try:
        results = launching.launch(loaded, out, options, coordinator, own_process=True)
    except LaunchError as error:
        print("error:", error, file=sys.stderr)
        raise typer.Exit(1) from None
    except KeyboardInterrupt as interrupt:
        _exit_after_signal(interrupt, out)
    gc.freeze()  # Python would search all that JAX has made for garbage before it exits, which takes a second.
    raise typer.Exit(0 if (results["status"] == "done").all() else 1)


def _refuse_planning_flags(*, as_json: bool, hosts: int | None, devices: int | None, device_kind: str | None) -> None:
    given = {"--json": as_json, "--hosts": hosts, "--devices": devices, "--device-kind": device_kind is not None}
    for flag, is_given in given.items():
        if is_given:
            raise InputError(f"{flag} is about the plan, so it needs --dry-run. Add that flag.")


def _exit_after_signal(interrupt: KeyboardInterrupt, out: str) -> NoReturn:
    """Exit with 128 plus the signal's number, and without waiting for any work that is still running.

    The runner's `Interrupted` names its signal, and knows whether work is running. A plain Ctrl-C does neither.
    """
    print(f"Interrupted. The same command resumes from what is in {out}.", file=sys.stderr, flush=True)
    status = 128 + getattr(interrupt, "number", signal.SIGINT)
    stop = getattr(interrupt, "stop", None)
    if stop and not stop.left_work_running:
        raise typer.Exit(status) from None
    sys.stdout.flush()
    os._exit(status)  # Python would wait for the devices' threads.


def _parse_shard(text: str) -> tuple[int, int]:
    """Return I and N, given "I/N"."""
    found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text, re.ASCII)
    if found:
        host, hosts = int(found[1]), int(found[2])
        if host < hosts <= MAX_HOSTS:
            return host, hosts
    raise InputError(
        f"--shard {text}: write I/N, with N at most {MAX_HOSTS} and I from 0 to N - 1. Three workers are 0/3, "
        "1/3 and 2/3."
    )


def _check_address(coordinator: str) -> None:
    found = re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", coordinator, re.ASCII)
    if not (found and 0 < int(found[2]) < 2**16):
        raise InputError(f"--coordinator {coordinator}: write HOST:PORT, with the host of shard 0 and a free port.")
