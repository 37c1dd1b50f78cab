"""Import files into the store: all of them, or none."""

import os
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path

from gridharvest.adapters.contract import FileDigests, Format, ReadOptions
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.registry import recognise
from gridharvest.common.errors import InputError, UnrecognisedInput
from gridharvest.common.zones import known_zone
from gridharvest.store.files.sidecars import work_folder
from gridharvest.store.identity.origins import EarlierOptions, earlier_options
from gridharvest.store.location import DEFAULT_STORE, StorePath
from gridharvest.store.merging import Merged, merge
from gridharvest.store.publication import publishing
from gridharvest.store.reading import connect_without_lock
from gridharvest.store.schema import stored_version
from gridharvest.store.staging import Staged, Tally, stage

FilePath = str | os.PathLike[str]
_STANDARD_INPUT = "standard input"


@dataclass(frozen=True)
class ImportSummary:
    """What an import did. `jobs` were read, and each was `added`, `updated` or `unchanged`.

    The other records were `rejected` or, by reason, `skipped`. `problems` has the first reject of each file.
    """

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

    `site` and `timezone` apply to records that state none; a file that was imported before keeps those that it was
    given then. `fields` names the columns of a sacct dump with no header. `columns` maps a table's own column names
    to the `jobs` view's. A `configuration` file adds its sites, hosts, workload rules, rates and energy figures.

    Raises `InputError`, and leaves the store untouched, if a file has no known
    format or no readable record.
    """
    settings = None
    if configuration:
        from gridharvest.harvester.configuration.model import load_configuration

        settings = load_configuration(configuration)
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
        files = {source.name: FileDigests.of(source) for _, source in inputs}
        earlier = _earlier_options(Path(store), files)

        def options_for(source: Input) -> ReadOptions:
            before = earlier.get(source.name, EarlierOptions())
            its_site = site or before.site
            its_zone = timezone or (settings and settings.zone_of(its_site)) or before.timezone
            return replace(options, site=its_site, timezone=its_zone)

        tallies: dict[str, Tally] = defaultdict(Tally, {source.name: Tally() for _, source in inputs})
        total = Tally()
        staged = []
        for batch in _staged(inputs, options_for, files, folder):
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
            if settings:
                # The files may have told a site's zone, in which the dates of its rates are read.
                settings.apply_books(draft)

    problems = [f"{name}, {tally.first_problem}" for name, tally in tallies.items() if tally.rejected]
    return ImportSummary(
        files=len(inputs),
        formats=sorted({found.name for found, _ in inputs}),
        jobs=total.jobs - merged.doubtful,
        added=merged.added,
        updated=merged.updated,
        unchanged=total.jobs - merged.doubtful - merged.added - merged.updated,
        rejected=total.rejected + merged.doubtful,
        skipped=dict(total.skipped),
        problems=[*problems, merged.first_doubt] if merged.first_doubt else problems,
        notes=list(dict.fromkeys([*_remarks(tallies, merged), *notes, *_zone_notes(staged)])),
    )


def _earlier_options(store: Path, files: Mapping[str, FileDigests]) -> dict[str, EarlierOptions]:
    if not store.exists():
        return {}
    with connect_without_lock(store) as connection:
        return earlier_options(connection, files) if stored_version(connection, store) > 1 else {}


def _staged(
    inputs: Sequence[tuple[Format, Input]],
    options_for: Callable[[Input], ReadOptions],
    files: Mapping[str, FileDigests],
    folder: Path,
) -> Iterator[Staged]:
    """Stage the `inputs` in their order. Neighbours with the same options and format are read together."""
    for options, alike in groupby(inputs, lambda pair: options_for(pair[1])):
        batches = chain.from_iterable(
            found.read([source for _, source in group], options) for found, group in groupby(alike, itemgetter(0))
        )
        yield from stage((replace(batch, files=files) for batch in batches), options, folder)


def _remarks(tallies: Mapping[str, Tally], merged: Merged) -> Iterator[str]:
    if merged.doubtful:
        yield f"{merged.doubtful:,} of the rejected records may be jobs that are stored already; they changed nothing."
    if merged.dropped:
        yield f"{merged.dropped:,} jobs of an earlier reading of these files, with other options, are gone."
    for site in sorted(merged.twin_sites):
        yield (
            f"Some jobs equal jobs of the site {site}, and were kept apart from them. "
            f"If they are the same, import them again with --site {site}."
        )
    for name, tally in tallies.items():
        if tally.flawed:
            yield (
                f"{tally.flawed:,} jobs were kept without an unreadable cell; the view `unread_cells` has them. "
                f"The first: {name}, {tally.first_flaw}"
            )


def _zone_notes(staged: Sequence[Staged]) -> Iterator[str]:
    for batch in staged:
        if any(tally.zone_assumed for tally in batch.tallies):
            yield f"Times with no zone were read as {batch.options.timezone or 'UTC (assumed; --timezone sets it)'}."


def _recognised(
    path: Path, recogniser: Callable[[Input], Format], folder: Path, notes: list[str]
) -> Iterator[tuple[Format, Input]]:
    """Yield the file at `path`, or each file of a known format in that folder, with its format.

    A line is added to `notes` for each file that is passed over.
    """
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
        example = f"; {passed_over[0]}" if passed_over else ""
        raise InputError(f"{path}: no file in this folder holds job records{example}")
    notes += [f"Passed over {why}" for why in passed_over]


def _as_input(path: Path, folder: Path) -> Input:
    """Return `path` as an input that can be read twice. A pipe is copied into `folder` first."""
    if path.is_file():
        return Input(str(path), path)
    is_standard_input = str(path) == "-"
    if not is_standard_input and not path.exists():
        raise InputError(f"{path}: no such file or folder")
    # A pipe can be read only once, and recognising a format needs a first look.
    copy = folder / f"pipe-{len(list(folder.iterdir()))}"
    with sys.stdin.buffer if is_standard_input else path.open("rb") as pipe, copy.open("wb") as target:
        shutil.copyfileobj(pipe, target)
    return Input(_STANDARD_INPUT if is_standard_input else str(path), copy)


def _require_a_record(name: str, found: Format, tally: Tally) -> None:
    if tally.jobs or tally.skipped:
        return
    cause = f"; {tally.first_problem}" if tally.first_problem else ""
    raise InputError(f"{name}: no readable {found.name} record{cause}")
