"""The keys that every `[[analysis]]` table has, and how one names runs, columns and metrics. See docs/report.md."""

from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator, ValidationInfo, model_validator

from cganalysis.io.errors import suggest
from cganalysis.store import metrics

RUN_COLUMNS = ("cell", "dataset", "n_unique", "exposure", "updates", "manifest_size", "seed")


def _column(name: str, info: ValidationInfo) -> str:
    if info.context and name not in (known := [*RUN_COLUMNS, *info.context["settings"]]):
        unqualified = [key for key in known if key.endswith(f".{name}")]
        raise ValueError(f"'{name}' is neither a setting nor a column of a run. {suggest(name, unqualified or known)}")
    return name


def _cell(name: str, info: ValidationInfo) -> str:
    if info.context and "/" not in name and name not in (known := info.context["cells"]):
        hint = suggest(name, known) if known else "Choose runs by their settings, as in { n_unique = 200 }."
        raise ValueError(f"this grid has no [cells.{name}]. {hint}")
    return name


def _metric(name: str) -> str:
    if not metrics.parse(name)[0]:
        raise ValueError(f"'{name}' is not a metric. Write a column, as in em, or a group, as in em[category=NAME].")
    return name


def _share(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"scores are fractions. Write {value:g}% as {value / 100:g}.")
    return value


def _distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise ValueError("a column is named twice. Remove one.")
    return names


def _flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value if isinstance(value, list) else [value]


def _selector(selector: Any, info: ValidationInfo) -> dict[str, list[Any]]:
    """The values that a selector allows in each column, as `Runs.select` takes them."""
    if not isinstance(selector, str | list | dict):
        raise ValueError('choose runs by a cell\'s name, as in "high", or by settings, as in { n_unique = 200 }.')
    allowed = dict(_flatten(selector if isinstance(selector, dict) else {"cell": selector}))
    for column, values in allowed.items():
        _column(column, info)
        if not values or not all(isinstance(value, str | int | float) for value in values):
            raise ValueError(f"{column} needs a value, or a list of values.")
    for name in allowed.get("cell", ()):
        _cell(str(name), info)
    return allowed


CellName = Annotated[str, AfterValidator(_cell)]
Column = Annotated[str, AfterValidator(_column)]
Columns = Annotated[list[Column], AfterValidator(_distinct)]
MetricName = Annotated[str, AfterValidator(_metric)]
Selector = Annotated[dict[str, list[Any]], PlainValidator(_selector)]
Share = Annotated[float, Field(gt=0), AfterValidator(_share)]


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
    def _two_sides(self) -> Self:
        if not self.against_metric and not (self.of and self.against):
            raise ValueError("a contrast needs `of` and `against`, or else `against_metric`. Add them.")
        return self


class Analysis(Strict):
    """The base of every kind's spec."""

    studies_the_floor: ClassVar[bool] = False
    kind: str
    title: str = ""
    note: str = ""
    where: Selector = Field(default={})
    metric: MetricName = "em"
    source: str = ""
    storyboard: str = ""
    published: list[Published] = Field(default=[])

    def statistics(self) -> list[str]:
        """The names that a published entry's `statistic` may have."""
        return []

    def shown(self) -> dict[str, str]:
        """The names of the metrics by their labels in the grid, the main one first."""
        return {metrics.describe(self.metric).label: self.metric}

    def labelled(self, describe: Callable[[str], metrics.Metric]) -> dict[str, metrics.Metric]:
        """The shown metrics as `describe` has them. One that the grid did not relabel takes its label from there."""
        return {
            describe(name).label if label == metrics.describe(name).label else label: describe(name)
            for label, name in self.shown().items()
        }

    def resolve(self, metric: str | None) -> str:
        """The metric that a label stands for. With none, the main one."""
        shown = self.shown()
        return shown.get(metric, metric) if metric else next(iter(shown.values()))

    @model_validator(mode="after")
    def _published(self) -> Self:
        for number, entry in enumerate(self.published, 1):
            place, metric = f"published[{number}]", self.resolve(entry.metric)
            if not (entry.source or self.source):
                raise ValueError(f'{place} has no source. Add source = "Author (year)" to the analysis.')
            if entry.statistic and entry.statistic not in (known := self.statistics()):
                hint = suggest(entry.statistic, known) if known else "This analysis has none: remove the key."
                raise ValueError(f"{place}: '{entry.statistic}' is not one of its statistics. {hint}")
            if not entry.statistic and metrics.describe(_metric(metric)).is_share:
                _share(entry.value)
        return self
