"""The benchmarks that come with cgjax."""

from pkgutil import resolve_name

from cgjax.data.benchmark import Benchmark

BENCHMARKS: dict[str, type[Benchmark]] = {
    "cogs": resolve_name("cgjax.data.cogs:Cogs"),
    "recogs": resolve_name("cgjax.data.recogs:Recogs"),
    "scan": resolve_name("cgjax.data.scan:Scan"),
    "gscan": resolve_name("cgjax.data.gscan:Gscan"),
    "cfq": resolve_name("cgjax.data.cfq:Cfq"),
    "entropy": resolve_name("cgjax.data.entropy:Entropy"),
    "modular": resolve_name("cgjax.data.modular:Modular"),
    "addition": resolve_name("cgjax.data.length_tasks:Addition"),
    "copying": resolve_name("cgjax.data.length_tasks:Copying"),
    "reversal": resolve_name("cgjax.data.length_tasks:Reversal"),
    "sorting": resolve_name("cgjax.data.length_tasks:Sorting"),
    "parity": resolve_name("cgjax.data.length_tasks:Parity"),
    "tabletop": resolve_name("cgjax.data.tabletop:Tabletop"),
}
"""By the value of `data.name`. A new benchmark needs one line here, and no other change."""
