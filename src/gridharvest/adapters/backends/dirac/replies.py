"""The shapes of DIRAC's replies, whether they come from a server or a file."""

from typing import Any

from gridharvest.common.errors import InputError

Job = dict[str, Any]


class Refused(InputError):
    """DIRAC was reached, and answered with an error."""


def value_of(reply: object, origin: str) -> Any:
    """Return the value in DIRAC's `reply`. Raises `Refused` for an error, which arrives like a result."""
    if not isinstance(reply, dict) or "OK" not in reply:
        raise InputError(f"{origin}: not a reply from DIRAC")
    if not reply["OK"]:
        raise Refused(f"{origin}: DIRAC reported an error: {str(reply.get('Message'))[:300]}")
    return reply.get("Value")


def flattened(job: object) -> Job:
    """Return one job's values in one dictionary, with those of its sections, and with DIRAC's times unwrapped."""
    if not isinstance(job, dict):
        return {"JobID": f"not a job: {job!r}"}
    sections = (job.get("environment"), job.get("jobparams"), job)
    return {
        name: value.get("obj") if isinstance(value, dict) else value
        for section in sections
        if isinstance(section, dict)
        for name, value in section.items()
    }
