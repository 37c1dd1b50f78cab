"""Mark the values of a site file that the site itself has stated."""

from typing import Any, TypeVar

from gridharvest.simulator.model.parts import Part

AnyPart = TypeVar("AnyPart", bound=Part)

DECLARED = "declared"


def declared_part(part: type[AnyPart], **values: Any) -> AnyPart:
    """Return a part of a site file with each of the `values` that is not None, marked as declared."""
    stated = {key: value for key, value in values.items() if value is not None}
    return part.model_validate(stated | {"basis": dict.fromkeys(stated, DECLARED)})
