"""Statistics over seeds: plain functions of arrays or data frames, with frozen results. See docs/analysis.md."""
# ruff: noqa: F401

from types import ModuleType

from cganalysis.stats.aggregates import interquartile_mean, performance_profile, probability_of_improvement
from cganalysis.stats.audit_steps import Cardinality, NullCalibration, Pair, SchemeSweep, null_calibration
from cganalysis.stats.auditing import audit
from cganalysis.stats.claims import Audit, Claim
from cganalysis.stats.contrasts import Equivalence, Mean, cohens_d, combination, contrast, equivalence, mean, tost
from cganalysis.stats.decomposition import Decomposition, decompose
from cganalysis.stats.dose import DoseResponse, Logistic, Requirement, dose_needed, dose_response
from cganalysis.stats.escapes import Escape, EscapeModel, escape
from cganalysis.stats.estimates import Estimate, Interval, Maybe, NotEstimable, plain
from cganalysis.stats.factorial import Anova, Term, anova, simple_effects
from cganalysis.stats.mixtures import Bimodality, bimodality, bimodality_audit
from cganalysis.stats.multiplicity import holm
from cganalysis.stats.planning import (
    FewerSeeds,
    Question,
    SeedsNeeded,
    Subsets,
    fewer_seeds,
    power,
    seeds_from_pilot,
    seeds_from_sd,
)
from cganalysis.stats.resampling import Permutation, Spearman, bootstrap_interval, jackknife, permutation_test, spearman
from cganalysis.stats.samples import by_seed
from cganalysis.stats.survival import Survival, Times, kaplan_meier, log_rank
from cganalysis.stats.trends import Slope, Trend, trend
from cganalysis.stats.variance import Variance, variance_components

__all__ = [name for name, value in globals().items() if name[0] != "_" and not isinstance(value, ModuleType)]
