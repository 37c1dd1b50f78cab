"""Fit a site model to one site's jobs."""

import duckdb

from gridharvest.analysis.calibration.hardware import node_types
from gridharvest.analysis.selection import Selection
from gridharvest.simulator.scheduler import Scheduler
from gridharvest.simulator.site import Site
from gridharvest.simulator.site_files import write_site_file

__all__ = ["calibrate", "write_site_file"]


def calibrate(connection: duckdb.DuckDBPyConnection, selection: Selection = Selection()) -> Site:  # noqa: B008
    """The model of the selected site. Raises `AnalysisError` unless the selection holds exactly one."""
    name = selection.single_site(connection)
    site = Site(
        name=name or "unnamed",
        nodes=node_types(connection, selection, name),
        scheduler=Scheduler(policy="easy", basis={"policy": "assumed"}),
    )
    if speeds := {nodes.cpu_model: nodes.speed for nodes in site.nodes if nodes.cpu_model}:
        site.recorded_speeds = speeds
        site.basis["recorded_speeds"] = "fitted: what the store's jobs ran at; keep it when you change the nodes"
    zone = connection.execute("SELECT max(timezone) FROM sites WHERE site IS NOT DISTINCT FROM ?", [name]).fetchone()
    if zone and zone[0]:
        site.timezone, site.basis["timezone"] = zone[0], "measured"
    made_up = f"SELECT 1 FROM {selection.jobs} WHERE source = 'synthetic' LIMIT 1"
    if site.name.startswith("synthetic") or connection.execute(made_up).fetchall():
        site.synthetic, site.basis["synthetic"] = True, "these values describe synthetic jobs, not a real site"
    return site
