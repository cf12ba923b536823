"""The two task families behind the lower bound: alike on every training context, opposite at the farthest."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from cganalysis.geometry.contexts import Contexts
from cganalysis.geometry.cover import nearest
from cganalysis.io.errors import InputError


@dataclass(frozen=True)
class Bump:
    """A task is one choice of action, +1 or -1, and a hidden sign says which is better near `centre`.

    No training episode depends on the sign, so under one of the two signs any learner's regret at the centre is
    at least `height` = L r / 4. That bounds regret, and only in the worst case: error is near one half
    everywhere, even for the best policy.
    """

    centre: Contexts
    radius: float
    height: float

    @classmethod
    def against(cls, train: Contexts, evaluation: Contexts, lipschitz: float) -> "Bump":
        """Build the bump at the evaluation context farthest from `train`, for a given Lipschitz constant."""
        distances = nearest(evaluation, train)
        radius = float(distances.max())
        if radius == 0:
            raise InputError("The radius is zero, which leaves no room for a bump. Add an unseen context.")
        if not 0 < lipschitz * radius <= 2:
            raise InputError(f"Success would not be a probability. Use a constant above 0, up to {2 / radius:.6g}.")
        return cls(evaluation[[int(distances.argmax())]], radius, lipschitz * radius / 4)

    def success(self, contexts: Contexts, action: ArrayLike, sign: int) -> Float[np.ndarray, " context"]:
        """Return the chance of success in each context under a `sign`. `action` may be a policy's mean, in [-1, 1]."""
        bump = np.maximum(0, 1 - nearest(contexts, self.centre) / self.radius)
        return 0.5 + sign * self.height * bump * np.asarray(action)

    def regret(self, contexts: Contexts, action: ArrayLike, sign: int) -> Float[np.ndarray, " context"]:
        """Return how much less likely `action` is to succeed in each context than the best action."""
        return self.success(contexts, sign, sign) - self.success(contexts, action, sign)
