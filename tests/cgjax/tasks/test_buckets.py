import numpy as np
import pytest

from cgjax.models.architecture import PRESETS
from cgjax.tasks.seq2seq.buckets import Bucket, choose_buckets, first_fit


def test_a_tail_of_long_examples_gets_a_bucket_only_if_the_set_is_large():
    sizes, arch = np.array([(7, 30)] * 9 + [(60, 400)]), PRESETS["tiny"].with_vocabulary(800)
    assert choose_buckets(sizes, arch) == [Bucket(64, 448)]
    assert choose_buckets(np.tile(sizes, (500, 1)), arch) == [Bucket(8, 32), Bucket(64, 448)]


@pytest.mark.parametrize("seed", range(5))
def test_every_example_fits_its_bucket_and_no_bucket_is_empty(seed):
    sizes = 1 + np.random.default_rng(seed).lognormal(3, 1, (20_000, 2)).astype(int)
    chosen = choose_buckets(sizes, PRESETS["transformer-12m"].with_vocabulary(800))
    homes = first_fit(sizes, chosen)
    assert (sizes <= np.array(chosen)[homes]).all()
    assert len(set(homes)) == len(chosen) > 1
