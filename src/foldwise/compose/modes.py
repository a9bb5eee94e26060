"""The modes that a composite can have."""

from foldwise.core.errors import SpecError, listed
from foldwise.core.protocols import Model

# The modes whose predictions can be fitted to the truth by a blend, or used as features.
BLENDABLE = frozenset({"regression", "classification"})


def shared_modes(models: tuple[Model, ...], where: str) -> frozenset[str]:
    """The modes that all of them can have."""
    modes = frozenset.intersection(*(model.modes() for model in models))
    if not modes:
        each = "; ".join(
            f"{model.label} is for {listed(sorted(model.modes()))}" for model in models
        )
        raise SpecError(f"{where} needs models for one kind of problem, but {each}.")
    return modes


def supported_modes(
    models: tuple[Model, ...], supported: frozenset[str], where: str
) -> frozenset[str]:
    """Those of their shared modes that a composite serves."""
    modes = shared_modes(models, where)
    if not modes & supported:
        raise SpecError(
            f"{where} is for {listed(sorted(supported))}, but {models[0].label} is here for "
            f"{listed(sorted(modes))}. To pick one of several such models, tune a choice()."
        )
    return modes & supported
