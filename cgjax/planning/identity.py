"""A cell's identity: a hash of everything but the seed that a run's result depends on.

Stored runs are found by it, so it must not change for as long as the same settings give the same experiment:

- A setting counts only where it differs from its default. A new setting therefore changes no id, if its default means
  what cgjax did before.
- A file counts by its content, and not by its place or by how it is read.
- A fix that changes results adds a revision (`Workload.revisions`) to the runs that it affects, and to no others.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from cgjax.config.settings import Settings
from cgjax.data.settings import is_code
from cgjax.models.protocol import ModelFamily

NOT_IDENTIFYING = (
    "data.official",
    "data.encoding",
    "data.separator",
    "data.parallel",
    "data.field",
    "data.target_lists",
    "data.overlap",
    "train.init_from",
    "train.init_cell",
)
"""Keys that are left out, because their whole effect shows in the hashes of the data and of the model."""


def select_identifying_settings(
    settings: Settings, family: ModelFamily, n_unique: int, precision: str
) -> dict[str, Any]:
    """Return the settings that count, by dotted key. `model.name` is among them, even if it only locates files."""
    counted = settings.flat(defaults=False) | {"select.n_unique": n_unique, "train.precision": precision}
    locations = settings.paths() | {f"model.{key}" for key in family.location_keys}
    left_out = {*NOT_IDENTIFYING, *locations} - {"model.name"}
    if is_code(settings.data.name):  # A user's benchmark may mean anything by a key of this name.
        left_out.remove("data.official")
    return {key: counted[key] for key in sorted(counted.keys() - left_out)}


def compute_identity(settings: Mapping[str, Any], family: ModelFamily, hashes: Mapping[str, Any]) -> str:
    """Return the id of a cell with these identifying settings, and these hashes of its data, model and revisions."""
    counted = dict(settings)
    if family.hashes and "name" in family.location_keys:  # The name only says where the hashed files are.
        del counted["model.name"]
    return hashlib.sha256(json.dumps([counted, hashes], sort_keys=True).encode()).hexdigest()[:16]
