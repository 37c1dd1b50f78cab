"""A long input is read in parts, which must not show in the records."""

import json

import duckdb
import pytest

from gridharvest.adapters import inputs, lines
from gridharvest.adapters.backends.table import parquet
from gridharvest.adapters.parsing import json_documents
from gridharvest.common.errors import InputError
from tests.adapters.slurm.samples import json_job
from tests.support.store import Store

pytestmark = pytest.mark.long

COUNT = 60
# A name that looks like the border between two records.
TRAP = 'x}, {"job_id": 1}, "7": {"'
SLURM = [json_job(n, name=TRAP, steps=[{"job_id": 0}, {"job_id": 0}] * (n % 3 == 0)) for n in range(1, COUNT + 1)]
HTCONDOR = [{"ClusterId": n, "ProcId": 0, "JobStatus": 4, "JobBatchName": TRAP} for n in range(COUNT)]
DIRAC = {str(n): {"Status": "Done", "TotalCPUTime(s)": n, "JobName": TRAP} for n in range(COUNT)}
DOCUMENTS = {
    "slurm": {"jobs": SLURM, "meta": {}, "errors": []},
    "slurm, meta first": {"meta": {"Slurm": {}}, "errors": [], "jobs": SLURM},
    "htcondor": HTCONDOR,
    "dirac": DIRAC,
    "dirac reply": {"OK": True, "Value": DIRAC},
}


@pytest.fixture
def parts(monkeypatch):
    """Calling it makes the parts small. It returns a list that grows with each JSON part."""

    def shrink():
        cuts, closing = [], json_documents._closing
        monkeypatch.setattr(json_documents, "_closing", lambda opening: cuts.append(1) or closing(opening))
        monkeypatch.setattr(json_documents, "_PART_BYTES", 500)
        monkeypatch.setattr(inputs.Input.text_blocks, "__defaults__", (300,))
        monkeypatch.setattr(lines, "CHUNK_CHARS", 400)
        monkeypatch.setattr("gridharvest.adapters.tables.reading.CHUNK_CHARS", 400)
        monkeypatch.setattr(parquet, "_BATCH_ROWS", 70)
        return cuts

    return shrink


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("name", DOCUMENTS)
def test_json_in_parts_gives_the_same_jobs(store, tmp_path_factory, parts, name, indent):
    text = json.dumps(DOCUMENTS[name], indent=indent)
    assert store.load_text(text).added == COUNT
    cuts, other = parts(), Store(tmp_path_factory.mktemp("parts"))
    other.load_text(text)
    assert len(cuts) > 3
    assert other.jobs() == store.jobs()


@pytest.mark.parametrize("indent", [None, 0, 1])
def test_appended_documents_are_read_in_turn_and_a_fault_names_its_line(parts, indent):
    parts()
    text = "".join(json.dumps(HTCONDOR[first::3], indent=indent) + "\r\n" for first in range(3))

    def read(text):
        source = inputs.Input("dump", text.encode())
        return [ad for part in json_documents.decode_in_parts(source, list, json_documents.PLAIN_LIST) for ad in part]

    assert read(text) == HTCONDOR[::3] + HTCONDOR[1::3] + HTCONDOR[2::3]
    with pytest.raises(InputError, match=f"line {text.count(chr(10)) + 1}: JSON is malformed"):
        read(text + "[soon]")
    with pytest.raises(InputError, match="several JSON documents"):
        json_documents.decode_document(inputs.Input("dump", text.encode()), list)


def test_a_fault_in_a_later_part_names_its_line_or_record(store, parts):
    parts()
    text = json.dumps([*HTCONDOR, {"ClusterId": "soon"}], indent=1)
    assert f"line {COUNT + 1}: " in store.load_text(text).problems[0]
    with pytest.raises(InputError, match=f"line {text.count(chr(10)) - 1}: JSON is malformed"):
        store.load_text(text.replace('"soon"', "soon"))


@pytest.mark.parametrize("name", ["jobs.csv", "jobs.parquet"])
def test_equal_rows_with_no_id_stay_apart_across_parts(store, parts, name):
    (folder := store.folder / "logs").mkdir()
    duckdb.sql(f"COPY (SELECT 1000 + range % 7 AS wall_s, 2 AS cores FROM range(300)) TO '{folder / name}'")
    assert store.load(folder / name).added == 300
    parts()
    again = store.load(folder, folder / name)
    assert (again.jobs, again.added, again.updated) == (300, 0, 0)


def test_a_spelling_that_first_shows_in_a_later_part_is_not_guessed(store, parts):
    parts()
    rows = "".join(f"{n},2026-03-14 10:00:00,60\n" for n in range(COUNT))
    summary = store.load_text(f'job_id,started_at,wall_s\n{rows}a,01/02/2026,60\nb,2026-03-14,"1,234"\n')
    assert (summary.added, summary.rejected) == (COUNT, 2)
