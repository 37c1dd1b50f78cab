"""What a sweep varies: the site, the scenario, and the jobs."""

from dataclasses import replace
from typing import NamedTuple

from gridharvest.analysis.demand_response.declarations import accepting_share
from gridharvest.analysis.simulation.changes import Changes, Settings, changed, in_full
from gridharvest.analysis.simulation.growth import Growth
from gridharvest.analysis.simulation.inputs import Generate
from gridharvest.common.errors import AnalysisError
from gridharvest.simulator.model.scenario import DemandResponse
from gridharvest.simulator.model.site import Site


class Setup(NamedTuple):
    """Everything that a sweep can vary."""

    site: Site
    scenario: DemandResponse | None
    generate: Generate | None
    growth: Growth

    def changed(self, settings: Settings) -> "Setup":
        """Return the setup with these settings put in. Raises `AnalysisError` for one that cannot be."""
        site = {}
        scenario = {}
        generate = self.generate
        growth = self.growth
        for typed, typed_value in settings.items():
            key, value = in_full(typed, typed_value)
            head = key.split(".")[0]
            if key == "load" and generate:
                if not isinstance(value, int | float) or not value > 0:
                    raise AnalysisError(f"load={value}: the load is a positive number")
                generate = replace(generate, load=value)
            elif key == "load":
                growth = replace(growth, load=value)
            elif head in Site.model_fields:
                site[key] = value
            elif head in DemandResponse.model_fields and self.scenario:
                scenario[key] = value
            elif head in DemandResponse.model_fields:
                raise AnalysisError(f"varying {typed} needs --demand-response")
            else:
                raise AnalysisError(f"unknown setting {key}; name one such as accept.share, windows.share or policy")
        changed_site = Changes(settings=site).applied_to(self.site)
        return Setup(changed_site, self.scenario and changed(self.scenario, scenario), generate, growth)

    def reseeded(self, step: int) -> "Setup":
        """Return the setup with `step` added to each of its seeds."""
        scenario = self.scenario
        if scenario:
            accept = scenario.accept.model_copy(update={"seed": scenario.accept.seed + step})
            scenario = scenario.model_copy(update={"accept": accept})
        generate = self.generate and replace(self.generate, seed=self.generate.seed + step)
        return Setup(self.site, scenario, generate, replace(self.growth, seed=self.growth.seed + step))

    @property
    def is_random(self) -> bool:
        share = accepting_share(self.scenario) if self.scenario else 0
        return self.draws_jobs or 0 < share < 1

    @property
    def draws_jobs(self) -> bool:
        """Whether each seed has other jobs."""
        return bool(self.generate) or self.growth.load != 1


def changes_work(key: str) -> bool:
    """Return whether the setting changes which jobs there are."""
    return key.split(".")[0] in ("load", "work")
