"""The `[[analysis]]` tables of a grid."""

import subprocess
import sys
import tomllib

import pytest

from cganalysis import InputError
from cganalysis.analyses import validate


def read(text):
    return validate(tomllib.loads(text), "mine.toml, analysis 1", ["high", "low"], ["data.pool", "select.quantile"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('kind = "dos"', "Did you mean 'dose'?"),
        ('title = "x"', "kind is not set. Choose from: aggregate, anova"),
        ("kind = [1]", "kind cannot be [1]"),
        ('kind = "anova"\nfactor = ["n_unique"]', "'factor' is not a key of this analysis. Did you mean 'factors'?"),
        ('kind = "anova"', "factors is not set"),
        ('kind = "anova"\nfactors = ["pool"]', "Did you mean 'data.pool'?"),
        ('kind = "anova"\nfactors = ["n_unique", "n_unique"]', "twice"),
        ('kind = "anova"\nfactors = "n_unique"', "factors must be of type list"),
        ('kind = "dose"\nwhere = "hihg"', "no [cells.hihg]. Did you mean 'high'?"),
        ('kind = "dose"\nwhere = { n_uniqe = 2 }', "Did you mean 'n_unique'?"),
        ('kind = "dose"\nwhere = 3', "choose runs by a cell's name"),
        ('kind = "dose"\nmetric = "em[category]"', "is not a metric"),
        ('kind = "dose"\ntargets = [0.2, 30]', "targets[2]: scores are fractions. Write 30% as 0.3"),
        ('kind = "cells"\nmargin = 3', "Write 3% as 0.03"),
        ('kind = "cells"\nlabels = { hihg = "High" }', "Did you mean 'high'?"),
        ('kind = "cells"\ncontrasts = [{ name = "x", of = "high" }]', "needs `of` and `against`"),
        ('kind = "cells"\ncontrasts = [{ of = "high", against = "low" }]', "needs a name"),
        ('kind = "cells"\ncontrasts = [{ name = "x", of = "high", agianst = "low" }]', "Did you mean 'against'?"),
        ('kind = "dose"\npublished = [{ value = 0.3 }]', "has no source"),
        ('kind = "dose"\nsource = "A"\npublished = [{ value = 34.1 }]', "Write 34.1% as 0.341"),
        ('kind = "dose"\nsource = "A"\npublished = [{ value = 1, statistic = "celing" }]', "Did you mean 'ceiling'?"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(text, message):
    with pytest.raises(InputError) as caught:
        read(text)
    assert str(caught.value).startswith("mine.toml, analysis 1: ")
    assert message in str(caught.value)


def test_a_selector_is_a_name_a_list_or_settings_with_or_without_quotes():
    where = {"cell": ["e1/any"], "data.pool": ["easy"], "select.quantile": [0, 1]}
    text = 'kind = "dose"\nwhere = { cell = "e1/any", data.pool = "easy", "select.quantile" = [0, 1] }'
    assert read(text).where == where
    assert read('kind = "dose"\nwhere = ["high", "low"]').where == {"cell": ["high", "low"]}


def test_every_kind_is_checked_without_a_heavy_import():
    script = (
        "import sys, cganalysis.analyses as a\n"
        "for kind in a.KINDS: a.find_spec_class(kind)\n"
        "assert not {'numpy', 'pandas', 'matplotlib'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
