"""Import files into the store: all of them, or none."""

import os
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from pathlib import Path

from gridharvest.adapters.contract import Format, ReadOptions
from gridharvest.adapters.errors import InputError, UnrecognisedInput
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.registry import recognise
from gridharvest.adapters.time_zones import known_zone
from gridharvest.harvester.store.files.beside import work_folder
from gridharvest.harvester.store.location import DEFAULT_STORE, StorePath
from gridharvest.harvester.store.merging import merge
from gridharvest.harvester.store.publication import publishing
from gridharvest.harvester.store.staging import Tally, stage

FilePath = str | os.PathLike[str]
_STANDARD_INPUT = "standard input"


@dataclass(frozen=True)
class ImportSummary:
    """`jobs` were read, and each was `added`, `updated` or `unchanged`. The other records were
    `rejected` or, by reason, `skipped`. `problems` has the first reject of each file."""

    files: int
    formats: list[str]
    jobs: int
    added: int
    updated: int
    unchanged: int
    rejected: int
    skipped: dict[str, int]
    problems: list[str]
    notes: list[str]


def import_files(
    paths: FilePath | Iterable[FilePath],
    store: StorePath = DEFAULT_STORE,
    *,
    format: str | None = None,
    site: str | None = None,
    timezone: str | None = None,
    columns: Mapping[str, str] | None = None,
    day_first: bool | None = None,
    fields: str | None = None,
    configuration: FilePath | None = None,
    progress: Callable[[int], None] = lambda jobs_read: None,
) -> ImportSummary:
    """Import files, folders or "-" (standard input), plain or compressed.

    `site` and `timezone` apply to records that state none. `columns` maps a table's own column names
    to the `jobs` view's. A `configuration` file adds its sites, hosts and workload rules.

    Raises `InputError`, and leaves the store untouched, if a file has no known
    format or no readable record.
    """
    settings = None
    if configuration:
        from gridharvest.harvester.configuration.model import load_configuration

        settings = load_configuration(configuration)
        timezone = timezone or settings.zone_of(site)
    try:
        timezone = timezone and known_zone(timezone)
    except ValueError as error:
        raise InputError(str(error)) from None
    options = ReadOptions(site=site, timezone=timezone, columns=columns or {}, day_first=day_first, fields=fields)
    listed = dict.fromkeys(map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths))
    recogniser = partial(recognise, name=format or ("slurm" if fields else None), mapped=bool(columns))
    notes: list[str] = []
    with work_folder(Path(store)) as folder:
        found_in = (pair for path in listed for pair in _recognised(path, recogniser, folder, notes))
        # A file may be named both itself and through its folder.
        inputs = list({source.name: (found, source) for found, source in found_in}.values())
        batches = chain.from_iterable(
            found.read([source for _, source in group], options)
            for found, group in groupby(inputs, lambda pair: pair[0])
        )
        tallies: dict[str, Tally] = defaultdict(Tally, {source.name: Tally() for _, source in inputs})
        total, staged = Tally(), []
        for batch in stage(batches, options, folder):
            staged.append(batch)
            notes += batch.notes
            for origin, tally in zip(batch.origins, batch.tallies, strict=True):
                tallies[origin].add(tally)
                total.add(tally)
            progress(total.jobs)
        for found, source in inputs:
            # In a folder, a header with nothing below it is a quiet day.
            named = source.name == _STANDARD_INPUT or Path(source.name) in listed
            if named or tallies[source.name].rejected or not (total.jobs or total.skipped):
                _require_a_record(source.name, found, tallies[source.name])
        with publishing(Path(store)) as draft:
            if settings:
                settings.apply_to(draft)
            merged = merge(draft, staged)

    if total.zone_assumed:
        notes.append(f"Times with no zone were read as {timezone or 'UTC (assumed; --timezone sets it)'}.")
    return ImportSummary(
        files=len(inputs),
        formats=sorted({found.name for found, _ in inputs}),
        jobs=total.jobs,
        added=merged.added,
        updated=merged.updated,
        unchanged=total.jobs - merged.added - merged.updated,
        rejected=total.rejected,
        skipped=dict(total.skipped),
        problems=[f"{name}, {tally.first_problem}" for name, tally in tallies.items() if tally.rejected],
        notes=list(dict.fromkeys(notes)),
    )


def _recognised(
    path: Path, recogniser: Callable[[Input], Format], folder: Path, notes: list[str]
) -> Iterator[tuple[Format, Input]]:
    if not path.is_dir():
        source = _as_input(path, folder)
        yield recogniser(source), source
        return
    # A folder of logs also holds empty days and notes, which must not stop the rest.
    files = sorted(file for file in path.rglob("[!.]*") if file.is_file() and folder not in file.resolve().parents)
    passed_over = []
    for file in files:
        source = Input(str(file), file)
        try:
            yield recogniser(source), source
        except UnrecognisedInput as error:
            passed_over.append(str(error))
    if len(passed_over) == len(files):
        raise InputError(
            f"{path}: no file in this folder holds job records" + "".join(f"; {why}" for why in passed_over[:1])
        )
    notes += [f"Passed over {why}" for why in passed_over]


def _as_input(path: Path, folder: Path) -> Input:
    if path.is_file():
        return Input(str(path), path)
    if str(path) != "-" and not path.exists():
        raise InputError(f"{path}: no such file or folder")
    # A pipe can be read only once, and recognising a format needs a first look.
    copy = folder / f"pipe-{len(list(folder.iterdir()))}"
    with sys.stdin.buffer if str(path) == "-" else path.open("rb") as pipe, copy.open("wb") as target:
        shutil.copyfileobj(pipe, target)
    return Input(_STANDARD_INPUT if str(path) == "-" else str(path), copy)


def _require_a_record(name: str, found: Format, tally: Tally) -> None:
    if tally.jobs or tally.skipped:
        return
    cause = f"; {tally.first_problem}" if tally.first_problem else ""
    raise InputError(f"{name}: no readable {found.name} record{cause}")
