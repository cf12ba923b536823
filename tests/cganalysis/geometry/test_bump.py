import numpy as np
import pytest

from cganalysis.geometry.bump import Bump
from cganalysis.io.errors import InputError
from tests.support.contexts import drawn


@pytest.mark.parametrize("kind", ["euclidean", "hamming", "hybrid"])
def test_the_bump_family_forces_regret_in_proportion_to_the_radius(kind):
    contexts, matrix = drawn(kind, 120)
    train, unseen, lipschitz = contexts[:20], contexts[20:], 0.1
    bump, radius = Bump.against(train, unseen, lipschitz), matrix[20:, :20].min(axis=1).max()
    for action in (-1, 1):
        for sign in (-1, 1):
            np.testing.assert_allclose(bump.success(train, action, sign), 0.5)
            success = bump.success(contexts, action, sign)
            assert (abs(success[:, None] - success) <= lipschitz * matrix + 1e-12).all()
    for policy in np.linspace(-1, 1, 9):
        regrets = [bump.regret(unseen, policy, sign).max() for sign in (-1, 1)]
        assert np.mean(regrets) == pytest.approx(lipschitz * radius / 4)
    assert 1 - bump.success(unseen, 1, 1).mean() == pytest.approx(0.5, abs=0.05)
    with pytest.raises(InputError, match="radius is zero"):
        Bump.against(train, train, lipschitz)
