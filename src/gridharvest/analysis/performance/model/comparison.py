"""Speeds of CPU models, sites or hosts, each against the reference of its group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from gridharvest.analysis.performance.grouped import Array, codes, ratio
from gridharvest.analysis.performance.model.cells import Cells
from gridharvest.analysis.performance.model.clusters import ClusterFit
from gridharvest.analysis.performance.model.hosts import HostFit
from gridharvest.analysis.performance.model.network import Network
from gridharvest.analysis.performance.model.robust import FEWEST_JOBS
from gridharvest.analysis.performance.model.scatter import ASSUMED_HOST_SD
from gridharvest.analysis.performance.model.size_margins import with_proxies, with_unknown_sizes
from gridharvest.analysis.performance.model.unknown_sizes import UnknownSizes, unknown_sizes
from gridharvest.analysis.performance.model.weighting import WeightedCells, reweight
from gridharvest.analysis.performance.sampling.sample import Sample
from gridharvest.analysis.presenting.readable import listed
from gridharvest.common.errors import AnalysisError

KEYS = {"cpu_model": ["cpu_model"], "gpu_model": ["gpu_model"], "host": ["host", "site"], "site": ["site"]}
FIGURES = ["speed", "low", "high", "jobs", "group"]
_MOST_KINDS = 4000
# A speed that may be three times higher or lower is no figure.
_WIDEST_MARGIN = np.log(3)
# Where sizes are unknown, they are a likelier cause of a greater difference than hardware is.
_WIDEST_UNCHECKED_GAP = np.log(4)
_NOTABLE_DISAGREEMENT_SD = 0.02


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`."""

    rows: pd.DataFrame
    """Every named model, site or host: its keys, `FIGURES` and `reference`. With too little data, speed is NaN."""
    row_of_unit: Array
    """-1 for a unit with no name."""
    baselines: Array
    """For each row, the cost of its reference, beyond that of the work."""
    work_effects: Array
    notes: list[str]

    @property
    def table(self) -> pd.DataFrame:
        """The rows that have a speed, by group and fastest first."""
        measured = self.rows[self.rows["speed"].notna()]
        return measured.sort_values(["group", "speed"], ascending=[True, False], ignore_index=True)


def columns_of(by: str) -> list[str]:
    """Return the columns of a table of speeds. Raises `AnalysisError` if speeds cannot be compared by `by`."""
    if by not in KEYS:
        raise AnalysisError(f"speeds are by {', '.join(KEYS)}, not by {by!r}")
    return [by, *FIGURES, *KEYS[by][1:], *(["cpu_model"] if by == "host" else []), "reference"]


def compare(sample: Sample, cells: Cells, by: str, references: Sequence[str] = ()) -> Comparison:
    """Return the speed of each CPU model, host or site, against one of `references` where its group has one.

    `cells` has the sample's units and work classes, though it may be empty in some.
    """
    columns = columns_of(by)
    units = sample.units
    if (by == "gpu_model") != (sample.model == "gpu_model"):
        raise AnalysisError("speeds by gpu_model, and no others, need a fit from fit_jobs(..., gpus=True)")
    unit_jobs = cells.row_totals(cells.jobs)
    named = units[by].notna().to_numpy() & (unit_jobs > 0)
    row_of_unit = _numbered(units, KEYS[by], named)
    # Of a host's CPU models, the one that ran most jobs.
    busiest = units.assign(row=row_of_unit)[named].iloc[np.argsort(-unit_jobs[named], kind="stable")]
    rows = busiest.drop_duplicates("row").set_index("row").sort_index().rename_axis(None)
    rows["jobs"] = np.bincount(row_of_unit[named], unit_jobs[named]).astype(int)
    if rows.empty:
        return Comparison(rows.reindex(columns=columns), row_of_unit, np.zeros(0), np.zeros(len(sample.works)), [])

    work = _linked_core_counts(sample, cells, row_of_unit)
    notes = []
    if work.max() + 1 < len(work):
        notes.append(
            "Core counts that share no hardware are compared by core-seconds per unit of work (assumed equal)."
        )
    works = sample.works.iloc[_parents(work, np.arange(len(work)))]
    table = cells.regroup(row_of_unit, work)
    sizes = unknown_sizes(table, works)
    if by == "host":
        weighted = reweight(table, np.arange(len(rows)), np.zeros(len(rows)), sizes)
        hosts = HostFit(weighted.cells)
        effect = hosts.effects
        work_effects = hosts.work_effects
        anchor = _choose_references(rows, by, hosts.network.groups[0], references, hosts.typicality)
        margin = special.stdtrit(hosts.df, 0.975) * np.sqrt(hosts.network.resistances(anchor, weighted.whole_noise))
    else:
        fit = _fit_clusters(sample, cells, by, named, work, sizes, notes)
        row_of_kind = _row_of_kind(sample, by, named, row_of_unit)
        mix, part = _mixes(fit, row_of_kind)
        effect = fit.effects @ mix
        work_effects = fit.work_effects
        anchor = _choose_references(rows, by, part, references, rows["jobs"].to_numpy())
        margin = fit.margins(mix - mix[:, anchor])
        weighted = fit.weighted
        if table.sizes is not None or sizes.spread.any():
            weighted = weighted.regroup(row_of_kind[fit.kind])

    log_time = effect - effect[anchor]
    margin = with_proxies(margin, weighted, anchor, works, sample.curve_errors)
    widened = with_unknown_sizes(margin, weighted, anchor, log_time, sizes)
    if by == "host":
        # Nobody sorts jobs among the hosts of one model.
        fleet = codes(rows, ["site", sample.model])
        widened = np.where((fleet == fleet[anchor]) & rows[sample.model].notna(), margin, widened)
    is_figure = (rows["jobs"] >= FEWEST_JOBS) & (margin < _WIDEST_MARGIN)
    is_figure &= (widened < _WIDEST_MARGIN) | (np.abs(log_time) < _WIDEST_UNCHECKED_GAP)
    speed = np.where(is_figure, np.exp(-log_time), np.nan)
    factor = np.exp(np.where(is_figure, widened, 0))
    rows = rows.assign(speed=speed, low=speed / factor, high=speed * factor)
    jobs = table.column_totals(table.jobs)
    notes += _notes_on_work(works.assign(jobs=jobs), sizes, weighted, is_widened=bool((widened > 1.1 * margin).any()))
    return Comparison(rows[columns], row_of_unit, effect[anchor], work_effects[work], notes)


def _notes_on_work(
    works: pd.DataFrame, sizes: UnknownSizes, weighted: WeightedCells, *, is_widened: bool
) -> Iterator[str]:
    if (by := np.sqrt(weighted.disagreement.max())) > _NOTABLE_DISAGREEMENT_SD:
        yield f"Speeds differ from workload to workload by about {by:.0%}, and the intervals allow for that."
    for proxy, jobs in works[works["proxy"] != ""].groupby("proxy")["jobs"].sum().items():
        if jobs:
            yield f"The size of {jobs:,} jobs was taken from their {proxy}, which explain their time."
    if mixed := sorted(set(works.loc[(works["kind"] > 0) & (works["jobs"] > 0), "workload"].dropna())):
        yield f"Light and heavy jobs were compared apart in {listed(mixed, 5)}."
    if sizes.are_alike.any():
        yield "Jobs differ much in size, but their times show that all machines got like ones."
    if is_widened:
        yield (
            f"{works['jobs'][sizes.spread > 0].sum():,} jobs differ much in size, and nothing shows that the machines "
            "got like ones, so the intervals are wide. Their work_units or bytes read would narrow them."
        )


def _numbered(units: pd.DataFrame, keys: list[str], named: Array) -> Array:
    """Number the named units by their `keys`; the others get -1."""
    number = np.full(len(units), -1)
    number[named] = codes(units[named], keys)
    return number


def _linked_core_counts(sample: Sample, cells: Cells, row_of_unit: Array) -> Array:
    """Return new class numbers that join a workload's core counts, where work is counted and nothing links them."""
    works = sample.works.assign(number=np.arange(len(sample.works)), jobs=cells.column_totals(cells.jobs))
    works["family"] = codes(works, ["workload", "log", "user", "kind"])
    candidates = works[works["per_unit"] & ~works["unlabelled"] & (works["jobs"] > 0)]
    if candidates["family"].duplicated().any():
        part = Network(cells.regroup(row_of_unit).weights).groups[1]
        candidates = candidates.assign(group=part[candidates["number"]]).sort_values(
            "jobs", ascending=False, kind="stable"
        )
        links = candidates.drop_duplicates(["family", "group"])
        works.loc[links.index, "number"] = links.groupby("family")["number"].transform("first")
    return pd.factorize(works["number"])[0]


def _kind_keys(sample: Sample, by: str) -> list[str]:
    # A site's models are fitted apart, or work that lands on only one of them would stand for the site.
    return [by] if by == sample.model else ["site", sample.model]


def _row_of_kind(sample: Sample, by: str, named: Array, row_of_unit: Array) -> Array:
    return _parents(_numbered(sample.units, _kind_keys(sample, by), named), row_of_unit)


def _parents(child: Array, parent: Array) -> Array:
    """Return the parent of each child number, given both numbers for each unit."""
    result = np.zeros(child.max() + 1, dtype=int)
    result[child[child >= 0]] = parent[child >= 0]
    return result


def _fit_clusters(
    sample: Sample, cells: Cells, by: str, named: Array, work: Array, sizes: UnknownSizes, notes: list[str]
) -> ClusterFit:
    """Fit the kinds of hardware with hosts as clusters, or sites if a model differs between them. Adds to `notes`."""
    units = sample.units
    kind = _numbered(units, _kind_keys(sample, by), named)
    if kind.max() >= _MOST_KINDS:
        raise AnalysisError(f"{kind.max() + 1:,} kinds of hardware are over the limit of {_MOST_KINDS:,}; use --site")
    hosts_known = bool(units["host"][named].notna().any())
    # Units with no name keep their rows, which saves copying the cells when none of them has a job.
    usable = cells.row_totals(cells.jobs) == 0
    cluster = np.cumsum(named | usable) - 1
    cluster[~(named | usable)] = -1
    kept = cluster >= 0
    by_host = WeightedCells.by_precision(cells.regroup(cluster, work))
    fit = ClusterFit(by_host, np.maximum(kind[kept], 0), hosts_known=hosts_known)
    fleet = _numbered(units, ["site", sample.model], named)
    by_site = by == sample.model and fit.differ_by(fleet[kept])
    if by_site:
        fit = ClusterFit(
            WeightedCells.by_precision(cells.regroup(fleet, work)), _parents(fleet, kind), hosts_known=True
        )
    weighted = reweight(fit.cells, fit.kind, fit.likely_offsets, sizes)
    if weighted.cells is not fit.cells:
        fit = ClusterFit(weighted, fit.kind, hosts_known=hosts_known or by_site)
    if by_site:
        notes.append("The same model differs from site to site, so the intervals count sites rather than hosts.")
    elif not hosts_known:
        notes.append("No job names its host, so the intervals take the jobs of a site and model as independent.")
    elif np.isinf(fit.scatter.df).all():
        notes.append(f"No two hosts are of one kind, so like hosts are assumed to differ by {ASSUMED_HOST_SD:.0%}.")
    return fit


def _mixes(fit: ClusterFit, row_of_kind: Array) -> tuple[Array, Array]:
    """Return each row as a mix of its kinds by jobs (kinds by rows), and the connected part in which it is compared."""
    kinds = pd.DataFrame({"row": row_of_kind, "part": fit.network.groups[0]})
    kinds["jobs"] = np.bincount(fit.kind, fit.cells.row_totals(fit.cells.jobs))
    kinds["shared"] = kinds.groupby("part")["row"].transform("nunique") > 1
    parts = kinds.groupby(["row", "shared", "part"], as_index=False)[["jobs"]].sum()
    part = parts.sort_values(["row", "shared", "jobs"]).drop_duplicates("row", keep="last")["part"].to_numpy()
    mix = np.zeros((len(kinds), len(part)))
    mix[np.arange(len(kinds)), row_of_kind] = kinds["jobs"] * (kinds["part"] == part[row_of_kind])
    return ratio(mix, mix.sum(axis=0)), part


def _choose_references(rows: pd.DataFrame, by: str, part: Array, wanted: Sequence[str], merit: Array) -> Array:
    """Add `group`, numbered from the largest, and `reference` to `rows`. Return the index of each row's reference."""
    enough = rows["jobs"] >= FEWEST_JOBS
    ranks = pd.DataFrame({"part": part, "enough": enough, "wanted": rows[by].isin(wanted), "merit": merit})
    best = ranks.sort_values(["enough", "wanted", "merit"], ascending=False).drop_duplicates("part")
    anchor = pd.Series(best.index, index=best["part"])[part].to_numpy()
    sizes = pd.DataFrame({"rows": enough, "jobs": rows["jobs"]}).groupby(part).sum()
    largest_first = sizes.sort_values(["rows", "jobs"], ascending=False).index
    rows["group"] = largest_first.get_indexer(pd.Index(part)) + 1
    rows["reference"] = rows[by].to_numpy()[anchor]
    return anchor
