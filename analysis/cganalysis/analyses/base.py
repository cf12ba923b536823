"""The keys that every `[[analysis]]` table has, and how one names runs, columns and metrics. See docs/report.md."""

from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator, ValidationInfo, model_validator

from cganalysis.io.errors import suggest
from cganalysis.store import metrics

RUN_COLUMNS = ("cell", "dataset", "n_unique", "exposure", "updates", "manifest_size", "seed")
BUILT_IN_PROPORTIONS = (*metrics.LABELS, "success")


def _check_column(name: str, info: ValidationInfo) -> str:
    if not info.context:  # With no grid at hand, as for a stored table, any name passes.
        return name
    known = [*RUN_COLUMNS, *info.context["settings"]]
    if name not in known:
        unqualified = [key for key in known if key.endswith(f".{name}")]
        raise ValueError(f"'{name}' is neither a setting nor a column of a run. {suggest(name, unqualified or known)}")
    return name


def _check_cell(name: str, info: ValidationInfo) -> str:
    if not info.context or "/" in name:  # `GRID/NAME` is a cell of another grid.
        return name
    known = info.context["cells"]
    if name not in known:
        hint = suggest(name, known) if known else "Choose runs by their settings, as in { n_unique = 200 }."
        raise ValueError(f"this grid has no [cells.{name}]. {hint}")
    return name


def _check_metric(name: str) -> str:
    if not metrics.parse(name)[0]:
        raise ValueError(f"'{name}' is not a metric. Write a column, as in em, or a group, as in em[category=NAME].")
    return name


def check_unit(key: str, value: float, metric: str) -> None:
    """Refuse a value outside 0 to 1 for one of the built-in proportions. A user's own metric may be any number."""
    column = metrics.parse(metric)[0]
    built_in = any(column == name or column.endswith(f"_{name}") for name in BUILT_IN_PROPORTIONS)
    if built_in and value < 0:
        raise ValueError(f"{key}: {metric} is a fraction from 0 to 1, and cannot be {value:g}.")
    if built_in and value > 1:
        raise ValueError(f"{key}: scores are fractions. Write {value:g}% as {value / 100:g}.")


def _check_distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise ValueError("a column is named twice. Remove one.")
    return names


def _flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value if isinstance(value, list) else [value]


def _parse_selector(selector: Any, info: ValidationInfo) -> dict[str, list[Any]]:
    """Return the values that a selector allows in each column, as `Runs.select` takes them."""
    if not isinstance(selector, str | list | dict):
        raise ValueError('choose runs by a cell\'s name, as in "high", or by settings, as in { n_unique = 200 }.')
    allowed = dict(_flatten(selector if isinstance(selector, dict) else {"cell": selector}))
    for column, values in allowed.items():
        _check_column(column, info)
        if not values or not all(isinstance(value, str | int | float) for value in values):
            raise ValueError(f"{column} needs a value, or a list of values.")
    for name in allowed.get("cell", ()):
        _check_cell(str(name), info)
    return allowed


CellName = Annotated[str, AfterValidator(_check_cell)]
Column = Annotated[str, AfterValidator(_check_column)]
Columns = Annotated[list[Column], AfterValidator(_check_distinct)]
MetricName = Annotated[str, AfterValidator(_check_metric)]
Selector = Annotated[dict[str, list[Any]], PlainValidator(_parse_selector)]


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", allow_inf_nan=False)


class Published(Strict):
    """A number from a paper: the mean of some cells, or else a statistic of the analysis."""

    value: float
    cells: Selector = Field(default={})
    statistic: str = ""
    metric: str = ""
    label: str = ""
    source: str = ""


class Contrast(Strict):
    """A difference between the runs of two selectors, or between two metrics of the same runs."""

    name: str = ""
    of: Selector = Field(default={})
    against: Selector = Field(default={})
    metric: MetricName | None = None
    against_metric: MetricName | None = None

    @model_validator(mode="after")
    def _check_sides(self) -> Self:
        if not self.against_metric and not (self.of and self.against):
            raise ValueError("a contrast needs `of` and `against`, or else `against_metric`. Add them.")
        return self


class Analysis(Strict):
    """The base of every kind's spec: the validated keys of one `[[analysis]]` table."""

    keeps_its_metric: ClassVar[bool] = False
    """Whether it stays on exact match where a reduced scale switches the other analyses to an easier metric."""
    kind: str
    title: str = ""
    question: str = ""
    note: str = ""
    where: Selector = Field(default={})
    metric: MetricName = "em"
    source: str = ""
    storyboard: str = ""
    published: list[Published] = Field(default=[])

    def statistics(self) -> list[str]:
        """Return the names that a published entry's `statistic` may have."""
        return []

    def get_metric_names(self) -> dict[str, str]:
        """Return the names of the metrics to show, by their labels in the grid. The main one is first."""
        return {metrics.describe(self.metric).label: self.metric}

    @property
    def main_metric(self) -> str:
        return next(iter(self.get_metric_names().values()))

    def describe_metrics(self, describe: Callable[[str], metrics.Metric]) -> dict[str, metrics.Metric]:
        """Return the metrics to show, by their labels: the grid's own if it gave one, and otherwise `describe`'s."""
        by_label = {}
        for label, name in self.get_metric_names().items():
            has_own_label = label != metrics.describe(name).label
            by_label[label if has_own_label else describe(name).label] = describe(name)
        return by_label

    def resolve_metric(self, label_or_name: str | None) -> str:
        """Return the name of the metric that a grid refers to. Given none, return the main one."""
        if not label_or_name:
            return self.main_metric
        return self.get_metric_names().get(label_or_name, label_or_name)

    @model_validator(mode="after")
    def _check_published(self) -> Self:
        for number, entry in enumerate(self.published, 1):
            place, metric = f"published[{number}]", self.resolve_metric(entry.metric)
            if not (entry.source or self.source):
                raise ValueError(f'{place} has no source. Add source = "Author (year)" to the analysis.')
            known = self.statistics()
            if entry.statistic and entry.statistic not in known:
                hint = suggest(entry.statistic, known) if known else "This analysis has none: remove the key."
                raise ValueError(f"{place}: '{entry.statistic}' is not one of its statistics. {hint}")
            if not entry.statistic:
                check_unit(f"{place}.value", entry.value, _check_metric(metric))
        return self
