"""Write the synthetic logs, and take them through the same steps as real ones."""

import os
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from joblib.externals.loky import ProcessPoolExecutor

from gridharvest.analysis.calibration.calibrate import calibrate
from gridharvest.analysis.demand_response.example import summer_afternoon_cap
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.analysis.performance.speeds import perf
from gridharvest.analysis.report.page import report
from gridharvest.analysis.simulation.simulate import simulate
from gridharvest.analysis.what_ifs.page import write_what_if_page
from gridharvest.analysis.what_ifs.wording import answers
from gridharvest.common.atomic_files import replacing
from gridharvest.common.errors import HarvesterError
from gridharvest.harvester.configuration.location import DEFAULT_CONFIGURATION
from gridharvest.harvester.demo import gpu_centre
from gridharvest.harvester.demo.facilities import FACILITIES, TRUE_SPEEDS
from gridharvest.harvester.demo.native_logs import PANDA_TASKS, WRITERS
from gridharvest.harvester.demo.slurm_output import write_centre
from gridharvest.harvester.demo.synthetic_jobs import synthetic_jobs
from gridharvest.harvester.importing.jobs import import_files
from gridharvest.harvester.importing.rules import import_rules
from gridharvest.simulator.model.site import Site
from gridharvest.simulator.running import compile_engine
from gridharvest.simulator.site_files import write_site_file
from gridharvest.store.location import DEFAULT_STORE
from gridharvest.store.reading import connect

_SEED = 2026
_CENTRE = "gpu-centre"
_CAP = "afternoon-cap.yaml"
_RERUNS = 5
_MARK = "# The gridharvest demo. Every site, host, user and job here is synthetic.\n"


@dataclass(frozen=True)
class DemoResult:
    """What the demo found and wrote. `speeds` is the table of `perf`, with `true_speed` on the same scale."""

    folder: Path
    jobs: int
    speeds: pd.DataFrame
    power_cap: list[str]
    files: list[Path]
    synthetic: bool = True
    purchase: list[str] = field(default_factory=list)
    """What one more GPU node would do for the GPU centre."""


def demo(
    out: str | os.PathLike[str] = "gridharvest-demo", progress: Callable[[str], None] = lambda step: None
) -> DemoResult:
    """Run the whole loop in the folder `out`, replacing an earlier demo there but nothing else."""
    folder = Path(out)
    store = folder / DEFAULT_STORE
    _clear(folder)
    # Compiling is half of a first run, so a second process does it while this one does what needs no simulator.
    with ProcessPoolExecutor(1) as beside:
        easy = beside.submit(compile_engine, "easy")
        conservative = beside.submit(compile_engine, "conservative")
        jobs = _import_facilities(folder, progress)
        simulated = beside.submit(_simulate_facilities, folder.absolute())
        with connect(store) as connection:
            speeds = _beside_true_speeds(perf(connection).table)
            _wait_for_compiling(easy, progress)
            progress("trying a purchase for the GPU centre")
            purchase, centre_files = _gpu_centre(folder / _CENTRE)
            _wait_for_compiling(conservative, progress)
            progress("writing the report")
            page = report(connection, out=folder / "report.html").out
        progress("simulating a power cap")
        power_cap, names = simulated.result()
    files = [store, *(folder / name for name in names), page, *centre_files]
    return DemoResult(folder, jobs, speeds, power_cap, files, purchase=purchase)


def _wait_for_compiling(compiled: Future[None], progress: Callable[[str], None]) -> None:
    while not wait([compiled], timeout=1).done:
        progress("compiling the simulator, which only the first run does")


def _import_facilities(folder: Path, progress: Callable[[str], None]) -> int:
    """Write the configuration and each facility's logs, import them, and return the number of jobs."""
    configuration = folder / DEFAULT_CONFIGURATION
    _write_yaml(_configuration(), configuration)
    random = np.random.default_rng(_SEED)
    jobs = 0
    for facility in FACILITIES:
        progress(f"importing {facility.site}")
        logs = WRITERS[facility.log](facility, synthetic_jobs(facility, random), folder / "logs")
        jobs += import_files(logs, folder / DEFAULT_STORE, site=facility.site, configuration=configuration).added
    return jobs


def _beside_true_speeds(speeds: pd.DataFrame) -> pd.DataFrame:
    true_speeds = speeds["cpu_model"].map(TRUE_SPEEDS)
    reference = int((speeds["speed"] - 1).abs().argmin())
    return speeds.assign(true_speed=true_speeds / true_speeds.iloc[reference])


def _simulate_facilities(folder: Path) -> tuple[list[str], list[str]]:
    """Write each facility's site file, and cap the last one's power. Return that in words, and the files' names."""
    store = folder / DEFAULT_STORE
    names = [f"sites/{facility.site}.yaml" for facility in FACILITIES]
    with connect(store) as connection:
        for facility, name in zip(FACILITIES, names, strict=True):
            # Only the site that is simulated below is worth the time that fitting its scheduler takes.
            site = calibrate(connection, Selection(facility.site), search=facility is FACILITIES[-1])
            _write_site(site, folder / name, store)
        power_cap = summer_afternoon_cap(connection, site, Selection(site.name))
    _write_yaml(power_cap.scenario.model_dump(mode="json", exclude_defaults=True), folder / _CAP)
    return power_cap.sentences, [*names, _CAP]


def write_gpu_centre(folder: Path) -> None:
    """Write the synthetic GPU centre's accounting and rules, as Slurm's own tools print them."""
    write_centre(gpu_centre.centre_jobs(np.random.default_rng(_SEED)), folder)


def _gpu_centre(folder: Path) -> tuple[list[str], list[Path]]:
    """Take the GPU centre from Slurm's output to a what-if, in a store of its own. Return the answer and the files."""
    store = folder / DEFAULT_STORE
    write_gpu_centre(folder)
    import_files(folder / "jobs.txt", store, site=gpu_centre.SITE)
    import_rules(folder / "rules", store, site=gpu_centre.SITE)
    with connect(store) as connection:
        site = calibrate(connection)
        result = simulate(connection, site, add={"gpu": 1}, reruns=_RERUNS)
    write_what_if_page(result, page := folder / "what-if.html")
    return answers(result), [store, _write_site(site, folder / "centre.yaml", store), page]


def _write_site(site: Site, path: Path, store: Path) -> Path:
    with replacing(path, store) as draft:
        write_site_file(site, draft)
    return path


def _write_yaml(document: object, path: Path) -> None:
    path.write_text(_MARK + yaml.safe_dump(document, sort_keys=False, default_flow_style=None))


def _clear(folder: Path) -> None:
    """Make `folder` ready for a new demo. Raises `HarvesterError` if that would overwrite someone's own files."""
    configuration = folder / DEFAULT_CONFIGURATION
    if not (configuration.exists() and configuration.read_text(errors="replace").startswith(_MARK)):
        for name in (DEFAULT_CONFIGURATION, DEFAULT_STORE, "report.html", _CENTRE):
            if (folder / name).exists():
                raise HarvesterError(f"{folder / name} is not the demo's; give --out another folder")
    for place in (folder, folder / _CENTRE):
        (place / DEFAULT_STORE).unlink(missing_ok=True)
    for part in ("logs", "sites"):
        (folder / part).mkdir(parents=True, exist_ok=True)


def _configuration() -> dict[str, object]:
    return {
        "hosts": [
            {
                "hosts": f"{nodes.prefix}[01-{nodes.count:02}]",
                "site": facility.site,
                "cpu_model": nodes.cpu_model,
                "cores": nodes.cores,
            }
            for facility in FACILITIES
            for nodes in facility.nodes
        ],
        "workloads": [{"name": name, "workload": str(task)} for name, task in PANDA_TASKS.items()],
        "currency": "EUR",
        "rates": [{"per_core_hour": 0.02}],
        "energy": [{"pue": 1.3, "carbon": 300}],
        "power": [{"cores": 32, "idle_w": 120, "busy_w": 340}],
    }
