"""What a node draws in each of its states."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from gridharvest.simulator.model.parts import Part

MAX_LOAD = 10_000

Watts = Annotated[float, Field(ge=0)]

# Round figures for a two-socket server, for sites that give none.
_ASSUMED_W_PER_CORE = {"off_w": 0.25, "idle_w": 4.0, "busy_w": 10.0}
_ASSUMED_SAVING = {"speed": 0.7, "idle": 0.9, "load": 0.5}


class Transition(Part):
    """A change from one power state to another."""

    time_s: float = Field(gt=0, le=86_400)
    """How long it takes."""
    energy_j: float | None = Field(default=None, ge=0)
    """What one node without jobs draws in all of that time. Without it, `idle_w` throughout."""


class _Draw(Part):
    @model_validator(mode="after")
    def _rises_with_load(self) -> Self:
        if vars(self)["busy_w"] < vars(self)["idle_w"]:
            raise ValueError("busy_w is the whole node's draw with all cores busy, so it cannot be below idle_w")
        return self


class SavingState(_Draw):
    """A slower state that draws less power, which demand response can put a node in."""

    speed: float = Field(gt=0, le=1)
    """Its speed as a share of the normal speed."""
    idle_w: Watts
    """The draw with no job."""
    busy_w: Watts
    """The draw with all cores busy."""
    gpu_w: Watts | None = None
    """What each GPU that a job holds adds in this state. Without it, as much as in the normal state."""
    switch: Transition | None = None
    """The change into the state before a window, and out of it afterwards. Jobs run at normal speed meanwhile."""


class Power(_Draw):
    """What one node draws, in watts. The draw is linear between idle and all cores busy."""

    off_w: Watts = 0
    """The draw of a stopped node."""
    idle_w: Watts
    """The draw with no job."""
    busy_w: Watts
    """The draw with all cores busy."""
    gpu_w: Watts = 0
    """What each GPU that a job holds adds to that. Idle GPUs are part of `idle_w` and `busy_w`."""
    saving: SavingState | None = None
    """The saving state. Without it, one is assumed where a window needs it."""
    shutdown: Transition | None = None
    """The shutdown, which ends as a window begins."""
    boot: Transition | None = None
    """The boot, which begins as a window ends."""
    assumed: bool = False
    """Whether these are stand-in figures. Results say so until you remove this."""


class Load(Part):
    """How hard a workload's jobs drive what they hold, where 1 is as the node type's `power` says."""

    cores: float = Field(default=1, ge=0, le=MAX_LOAD)
    """A factor on what its cores add to the idle draw."""
    gpus: float = Field(default=1, ge=0, le=MAX_LOAD)
    """A factor on `gpu_w`."""


def assumed_power(cores: int) -> Power:
    """Return stand-in figures for a node with so many cores."""
    watts = {name: cores * each for name, each in _ASSUMED_W_PER_CORE.items()}
    return Power.model_validate({**watts, "assumed": True})


def assumed_saving(power: Power) -> SavingState:
    """Return a stand-in saving state for a node with this normal draw."""
    idle_w = power.idle_w * _ASSUMED_SAVING["idle"]
    busy_w = idle_w + (power.busy_w - power.idle_w) * _ASSUMED_SAVING["load"]
    return SavingState(speed=_ASSUMED_SAVING["speed"], idle_w=idle_w, busy_w=busy_w)
