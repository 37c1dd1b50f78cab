import pytest
from pydantic import TypeAdapter, ValidationError

from gridharvest.common.zones import Zone


@pytest.mark.parametrize(("typed", "name"), [("europe/berlin", "Europe/Berlin"), ("utc", "UTC")])
def test_a_zone_gets_its_proper_case(typed, name):
    assert TypeAdapter(Zone).validate_python(typed) == name


def test_a_mistyped_zone_gets_a_suggestion():
    with pytest.raises(ValidationError, match="did you mean Europe/Berlin"):
        TypeAdapter(Zone).validate_python("Europe/Berln")
