"""Give a site its power figures."""

import duckdb

from gridharvest.analysis.calibration.power.measured import measured_power
from gridharvest.analysis.calibration.power.readings import Hardware, read_readings
from gridharvest.analysis.calibration.power.stand_ins import stand_in
from gridharvest.analysis.jobs.selection import Selection
from gridharvest.common.specpower import SpecPower
from gridharvest.simulator.model.power import Load
from gridharvest.simulator.model.site import Site


def add_power(
    site: Site, connection: duckdb.DuckDBPyConnection, selection: Selection, specpower: SpecPower | None = None
) -> None:
    """Set each node type's `power` and the workloads' `loads`: fitted where jobs have `energy_j`, else assumed.

    The site's `pue` is the configured one at the time of its latest job.
    """
    measured = measured_power(read_readings(connection, selection, site.nodes))
    for nodes in site.nodes:
        if power := measured.power.get(Hardware.of(nodes)):
            nodes.power = power.model_copy(deep=True)
        else:
            nodes.power, nodes.basis["power"] = stand_in(nodes, specpower)
    if measured.loads:
        site.loads = measured.loads
        site.basis["loads"] = "fitted: factors on what each workload's cores and GPUs add to the idle draw"
    if measured.other_load != Load():
        site.other_load = measured.other_load
        site.basis["other_load"] = "fitted: the same for all other jobs"
    ((pue,),) = connection.execute(
        f"SELECT arg_max(pue, coalesce(epoch(ended_at), 0)) FROM {selection.jobs}"
    ).fetchall()
    if pue:
        site.pue = pue
        site.basis["pue"] = "declared: in the configuration"
