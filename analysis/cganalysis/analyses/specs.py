"""The keys of each kind of `[[analysis]]` table. Nothing slow is imported, so that a bad grid is refused at once."""

from itertools import combinations
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from cganalysis.analyses.base import Analysis, CellName, Columns, Contrast, MetricName, Selector, Strict, check_unit
from cganalysis.store.metrics import describe, parse

MAX_SEEDS = 10_000


class Dynamics(Analysis):
    """When each seed's learning curves first stay over a threshold."""

    threshold: float | None = None
    """By default 0.9, for a proportion."""
    hold: int | None = Field(None, ge=1)
    """The curve points in a row that count as staying. By default, all up to the last."""
    contrasts: list[Contrast] = Field(default=[])
    within: Columns = Field(default=[])

    def statistics(self) -> list[str]:
        return ["memorized", "generalized", "reached"]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if parse(self.metric)[1]:
            raise ValueError(f"a group of examples has no curve. Use {parse(self.metric)[0]}.")
        if any(contrast.metric or contrast.against_metric for contrast in self.contrasts):
            raise ValueError("a contrast here is between two cells. Remove its metric and against_metric.")
        if self.threshold is not None:
            check_unit("threshold", self.threshold, self.metric)
        return self


class Categories(Analysis):
    """A score against the category of the examples, such as their length, with a series for each cell."""

    grouping: str = "category"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if parse(self.metric)[1]:
            raise ValueError(f"every group is shown, so the metric names none. Use {parse(self.metric)[0]}.")
        return self


class Sequential(Analysis):
    """Contrasts to whose cells a launch adds seeds until each has a verdict."""

    contrasts: list[Contrast] = Field(min_length=1)
    margin: float = Field(gt=0)
    max_seeds: int = Field(ge=2, le=MAX_SEEDS)
    within: Columns = Field(default=[])
    paired: bool = False
    first_look: int | None = Field(None, ge=2)
    """The seeds at the first look. A launch sets it to the grid's own number, unless the table does."""
    seeds: list[int] = Field(default=[])
    """All the seeds that may be run, in order. A launch sets it."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(contrast.against_metric for contrast in self.contrasts):
            raise ValueError("a sequential contrast is between two cells. Remove against_metric.")
        if (self.first_look or 0) > self.max_seeds:
            raise ValueError("first_look is above max_seeds. Lower it.")
        check_unit("margin", self.margin, self.metric)
        return self


def _label_metrics(value: Any) -> Any:
    return {describe(str(name)).label: name for name in value} if isinstance(value, list) else value


class Cells(Analysis):
    """Means of cells side by side, and contrasts between them."""

    by: Columns = Field(default=["cell"], min_length=1)
    labels: dict[CellName, str] = Field(default={})
    metrics: Annotated[dict[str, MetricName], BeforeValidator(_label_metrics)] = Field(default={})
    contrasts: list[Contrast] = Field(default=[])
    within: Columns = Field(default=[])
    margin: float | None = Field(None, gt=0)
    paired: bool = False

    def statistics(self) -> list[str]:
        return [contrast.name for contrast in self.contrasts]

    def get_metric_names(self) -> dict[str, str]:
        return self.metrics or super().get_metric_names()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not all(self.statistics()):
            raise ValueError('every contrast needs a name. Add name = "..." to each.')
        if self.margin:
            check_unit("margin", self.margin, self.main_metric)
        return self


class Decomposition(Analysis):
    """An apparent effect of coverage, split by three contrasts that control more and more."""

    contrasts: list[Contrast] = Field(min_length=3, max_length=3)
    paired: bool = False

    def statistics(self) -> list[str]:
        return ["apparent", "diversity", "typicality", "coverage"]


class Dose(Analysis):
    """A score's response to N_unique."""

    targets: list[float] = Field(default=[])
    paired: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        for number, target in enumerate(self.targets, 1):
            check_unit(f"targets[{number}]", target, self.metric)
        return self

    def statistics(self) -> list[str]:
        return ["ceiling", "inflection", "rho"]


class Anova(Analysis):
    """A factorial analysis of variance."""

    factors: Columns = Field(min_length=1, max_length=4)
    block: bool = False

    def statistics(self) -> list[str]:
        sizes = range(1, len(self.factors) + 1)
        return [f"eta_sq {':'.join(term)}" for size in sizes for term in combinations(self.factors, size)]


class Escape(Analysis):
    """Which seeds leave the floor, by N_unique and exposure."""

    keeps_its_metric = True
    threshold: float | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.threshold is not None:
            check_unit("threshold", self.threshold, self.metric)
        return self

    def statistics(self) -> list[str]:
        return ["threshold", "log n_unique", "log exposure"]


class Audit(Analysis):
    """Slopes across data sets, and the four-step audit of what they can support."""

    metric: MetricName = "ta"

    def statistics(self) -> list[str]:
        return ["slope", "headroom", "rank stability"]


class Forcing(Analysis):
    """Whether the effect of N_unique changes when the exposure examples are forced into every manifest.

    `of` selects the runs with forced examples, and `against` those without.
    """

    of: Selector
    against: Selector
    paired: bool = False


class Scaling(Analysis):
    """Which measure of a manifest predicts a score, and how error scales with the coverage radius."""

    curves: Columns = Field(default=["select.strategy"], min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if parse(self.metric)[0].endswith("loss"):
            raise ValueError(
                f"error is one minus the metric, so '{self.metric}' will not do. Use a proportion, such as em."
            )
        return self


class Aggregate(Analysis):
    """Methods compared across data sets: the interquartile mean, the probability of improvement, and profiles."""

    across: Columns = Field(default=[])
    """The columns that tell the data sets apart. By default, the data's own settings."""
    methods: Columns = Field(default=[])
    """The columns that tell the methods apart. By default, all the other settings."""


class Variance(Analysis):
    """Each source's part of the variance between runs."""


class Items(Analysis):
    """Which evaluation examples every seed, no seed or only some get right.

    `of` and `against` select the two cells to compare. By default those are the best and the worst.
    """

    of: Selector = Field(default={})
    against: Selector = Field(default={})


class OfExamples(Analysis):
    """The base of the analyses that need each example to be right or wrong, so that no scale changes their metric."""

    keeps_its_metric = True


class Attribution(OfExamples):
    """Which candidates help or harm which evaluation examples, in each cell of `select.strategy = "halves"`."""

    fdr: float = Field(default=0.05, gt=0, le=0.5)


class Prediction(Strict):
    """The mean effect that a candidate should have on some examples, which are rows of the scored set, from 0."""

    cell: CellName
    candidate: str
    effect: float = Field(ge=-1, le=1)
    examples: list[Annotated[int, Field(ge=0)]] = Field(min_length=1)


class Confirmation(OfExamples):
    """Predicted effects beside those of leaving each candidate out. `cganalysis attribute --confirm` writes it."""

    baseline: CellName
    examples: str
    """The hash of the study's evaluation examples."""
    predictions: list[Prediction] = Field(min_length=1)


class Ranking(OfExamples):
    """A ranked manifest against others, on held-back examples. `cganalysis attribute --compare` writes it."""

    ranked: CellName
    against: list[CellName] = Field(min_length=1)
    examples: str
    """The hash of the study's evaluation examples."""
