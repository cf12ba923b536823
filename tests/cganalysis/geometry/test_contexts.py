import numpy as np
import pytest
from scipy import sparse

from cganalysis.geometry import allocation
from cganalysis.geometry.contexts import cosine, euclidean, hamming, hybrid, jaccard
from cganalysis.geometry.cover import nearest
from cganalysis.geometry.traversal import farthest_first_stream
from cganalysis.io.errors import InputError


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: euclidean([[1, 2], [3, np.nan]]), "Row 1.*NaN"),
        (lambda: hamming([1, np.inf]), "Row 1.*infinite"),
        (lambda: hamming(np.array(["a", np.nan], object)), "Row 1.*NaN"),
        (lambda: jaccard(sparse.csr_array([[1, 1], [0, 0], [np.nan, 0]])), "Row 2.*NaN"),
        (lambda: cosine([[1, 2], [0, 0]]), "Row 1.*zero vector"),
        (lambda: euclidean(np.zeros((0, 3))), "holds no contexts"),
        (lambda: euclidean([1], weight=0), "positive"),
        (lambda: hybrid(euclidean([1]), hamming([1, 2])), "a row for every context"),
        (lambda: nearest(euclidean([[1, 2]]), cosine([[1, 2]])), "Build both alike"),
        (lambda: farthest_first_stream([], 3), "no contexts"),
        (lambda: allocation.even(3, 4), "between 4 and"),
        (lambda: allocation.adaptive(9, [1, np.nan]), "finite loss"),
    ],
)
def test_bad_arrays_are_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()
