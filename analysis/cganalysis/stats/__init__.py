"""Statistics over seeds: plain functions of arrays or data frames, with frozen results. See docs/analysis.md."""

from cganalysis.stats.auditing import Audit, audit
from cganalysis.stats.claims import Claim
from cganalysis.stats.comparisons import Cardinality, NullCalibration, Pair, SchemeSweep, null_calibration
from cganalysis.stats.contrasts import Equivalence, Mean, cohens_d, combination, contrast, equivalence, mean, tost
from cganalysis.stats.decomposition import Decomposition, decompose
from cganalysis.stats.dose import DoseResponse, Logistic, Requirement, dose_needed, dose_response
from cganalysis.stats.escapes import Escape, EscapeModel, escape
from cganalysis.stats.estimates import Estimate, Interval, Maybe, NotEstimable, holm, plain
from cganalysis.stats.factorial import Anova, Term, anova, simple_effects
from cganalysis.stats.mixtures import Bimodality, bimodality, bimodality_audit
from cganalysis.stats.planning import Question, SeedsNeeded, power, seeds_from_pilot, seeds_from_sd
from cganalysis.stats.resampling import Permutation, Spearman, bootstrap_interval, jackknife, permutation_test, spearman
from cganalysis.stats.samples import by_seed
from cganalysis.stats.subsets import FewerSeeds, Subsets, fewer_seeds
from cganalysis.stats.trends import Slope, Trend, trend

__all__ = [
    "Anova",
    "Audit",
    "Bimodality",
    "Cardinality",
    "Claim",
    "Decomposition",
    "DoseResponse",
    "Equivalence",
    "Escape",
    "EscapeModel",
    "Estimate",
    "FewerSeeds",
    "Interval",
    "Logistic",
    "Maybe",
    "Mean",
    "NotEstimable",
    "NullCalibration",
    "Pair",
    "Permutation",
    "Question",
    "Requirement",
    "SchemeSweep",
    "SeedsNeeded",
    "Slope",
    "Spearman",
    "Subsets",
    "Term",
    "Trend",
    "anova",
    "audit",
    "bimodality",
    "bimodality_audit",
    "bootstrap_interval",
    "by_seed",
    "cohens_d",
    "combination",
    "contrast",
    "decompose",
    "dose_needed",
    "dose_response",
    "equivalence",
    "escape",
    "fewer_seeds",
    "holm",
    "jackknife",
    "mean",
    "null_calibration",
    "permutation_test",
    "plain",
    "power",
    "seeds_from_pilot",
    "seeds_from_sd",
    "simple_effects",
    "spearman",
    "tost",
    "trend",
]
