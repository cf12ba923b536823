"""The model families, and which of them a `model.name` belongs to. This module does not import JAX."""

from pkgutil import resolve_name

from cgjax.errors import InputError
from cgjax.models.protocol import FamilySettings, ModelFamily
from cgjax.models.weights import hub

FAMILIES: dict[str, type[ModelFamily]] = {
    "transformer": resolve_name("cgjax.models.families.transformer:TransformerFamily"),
    "decoder": resolve_name("cgjax.models.families.transformer:DecoderFamily"),
    "t5": resolve_name("cgjax.models.families.t5:T5Family"),
    "causal": resolve_name("cgjax.models.families.causal:CausalFamily"),
    "recurrent": resolve_name("cgjax.models.families.recurrent:RecurrentFamily"),
    "policy": resolve_name("cgjax.models.families.policy:TabletopFamily"),
}
"""By the name that a saved model records. A new family needs one line here, and no other change."""


def built_in_names(kind: type = ModelFamily) -> list[str]:
    """Return the values of `model.name` that the families of this kind offer."""
    return [name for family in FAMILIES.values() if issubclass(family, kind) for name in family.names]


def possible_families(name: str) -> list[type[ModelFamily]]:
    """Return the families that a `model.name` may belong to, as far as that shows without fetching anything."""
    recognised = [family for family in FAMILIES.values() if family.recognises(name)]
    return recognised or [family for family in FAMILIES.values() if family.model_types and hub.is_location(name)]


def find_family(name: str, revision: str | None = None) -> type[ModelFamily]:
    """Return the family of a `model.name`. Of a model on the hub, this fetches at most its config.json."""
    for family in FAMILIES.values():
        if family.recognises(name):
            return family
    path = hub.ModelFiles(name, revision).file("config.json")
    kind = hub.read_json(path).get("model_type")
    known = {each: family for family in FAMILIES.values() for each in family.model_types}
    if str(kind) not in known:
        raise InputError(
            f"{path} describes a model of type '{kind}', which cgjax cannot train. Set model.name to a model of type "
            f"{', '.join(known)}, such as t5-small."
        )
    return known[str(kind)]


def open_model(settings: FamilySettings) -> ModelFamily:
    """Return the model that a `[model]` table describes."""
    return find_family(settings.name, getattr(settings, "revision", None))(settings)
