from datetime import datetime, timedelta

import pyarrow as pa
import pytest

from gridharvest.common.errors import InputError
from tests.adapters.slurm.samples import PARSABLE
from tests.adapters.table.samples import CSV, parquet
from tests.support.store import Store, assert_has, utc

pytestmark = pytest.mark.long

SEMICOLONS = CSV.replace(",", ";")


def with_dates(first, second):
    return CSV.replace("2026-03-14 10:00:00", first).replace("2026-03-02 15:30:00", second)


AS_PEOPLE_SAVE_IT = {
    "tabs": CSV.replace(",", "\t"),
    "decimal comma": SEMICOLONS.replace("1234.5", "1.234,5").replace("60.25", "60,25"),
    "thousands": CSV.replace("1234.5", '"1,234.5"'),
    "no-break space": SEMICOLONS.replace("1234.5", "1\u00a0234,5"),
    "full-width digits": CSV.replace("60.25", "\uff16\uff10\uff0e25"),
    "title": "Jobs, March\nsep=;\n\n" + SEMICOLONS,
    "letter case": CSV.replace("job_id", "Job ID").replace("wall_s", "Wall (s)").replace("failed", "FAILED"),
    "spaces": CSV.replace(",", ", "),
    "empty rows": CSV.replace("\n", "\n,,,,,\n\n  \n"),
    "old Mac": CSV.replace("\n", "\r"),
    "joined files": CSV + CSV,
    "windows-1252": CSV.encode("cp1252"),
    "utf-16": CSV.replace(",", "\t").encode("utf-16"),
    "day first": with_dates("14/03/2026 10:00", "02/03/2026 15:30"),
    "month first": with_dates("3/14/26 10:00 AM", "3/2/26 3:30 PM"),
    "dots": with_dates("14.03.2026 10:00:00", "2.3.2026 15:30"),
    "month name": with_dates("14 Mar 2026 10:00", "2026/03/02 15:30:00"),
    "offset and milliseconds": with_dates("2026-03-14T11:00:00+01:00", "1772465400000"),
}


@pytest.mark.parametrize("content", AS_PEOPLE_SAVE_IT.values(), ids=AS_PEOPLE_SAVE_IT)
def test_an_ordinary_file_reads_like_a_clean_one(store, content):
    assert store.load_text(content).rejected == 0
    first, second = store.jobs()
    assert_has(first, user_name="José", state="completed", started_at=utc("2026-03-14 10:00"), wall_s=1234.5, cores=4)
    assert_has(second, state="failed", started_at=utc("2026-03-02 15:30"), wall_s=60.25)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_dates("01/03/2026 10:00", "02/03/2026 15:30"), "line 2: '01/03/2026 10:00' may have the day or the"),
        (with_dates("46095.4", "46083.6"), "day number"),
        ("job_id;wall_s\n1;60\n2;1,234\n", "line 3: '1,234' may have a decimal comma"),
        (with_dates("2026", "2025"), "line 2: '2026' looks like a year alone"),
        ("job_id,wall_s,Wall S\n1,2,3\n", "appears twice"),
        ("job_id,wall_s\n", "no readable csv record"),
    ],
)
def test_what_cannot_be_known_is_not_guessed(store, content, message):
    with pytest.raises(InputError, match=message):
        store.load_text(content)


def test_the_user_can_settle_the_order_of_dates(store):
    store.load_text(with_dates("01/03/2026 10:00", "02/03/2026 15:30"), day_first=False)
    assert store.job("2")["started_at"] == utc("2026-02-03 15:30")


def test_rejects_have_true_line_numbers_below_a_cell_with_line_breaks(store):
    store.load_text('Title\njob_id,job_name,wall_s\n1,"a\nb",5\n2,short\n3,c,fast\n4,d,n/a\nTotal,,5\n')
    assert [(row["position"], row["reason"]) for row in store.rows("FROM rejects")] == [
        (5, "expected 3 fields, found 2"),
        (6, 'wall_s: cannot read "fast"'),
        (8, "a totals row"),
    ]
    assert [(job["job_name"], job["wall_s"]) for job in store.jobs()] == [("a\nb", 5), ("d", None)]


def test_a_column_mapping(store):
    summary = store.load_text("Nr;Dauer;Farbe\n7;90;rot\n", columns={"nr": "job_id", "Dauer": "wall_s"})
    assert_has(store.job(), job_id="7", wall_s=90)
    assert "Farbe" in summary.notes[0]


def test_rows_without_ids_stay_apart_and_import_once(store):
    assert store.load_text("wall_s,cores\n5,1\n5,1\n6,1\n").added == 3
    assert store.load_text("wall_s,cores\n6,1\n7,1\n").added == 1


def test_unfamiliar_states_are_kept_and_running_jobs_wait(store):
    store.load_text("job_id,state,hosts\n1,Evicted,n[1-2]\n2,running,\n")
    assert_has(store.job(), state="unknown", native_state="Evicted", hosts=["n1", "n2"], nodes=2)


def test_parquet_types(store):
    naive = datetime.fromisoformat("2026-07-01 12:00")
    content = parquet(
        job_id=[1], wall_s=[timedelta(minutes=2)], started_at=[naive], site=pa.array(["a"]).dictionary_encode()
    )
    store.load_text(content, timezone="Europe/Paris", site="b")
    assert_has(store.job(), job_id="1", wall_s=120, started_at=utc("2026-07-01 10:00"), site="a")


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_the_view_written_out_imports_without_loss(store, tmp_path_factory, kind):
    store.load_text(PARSABLE, site="north")
    other = Store(tmp_path_factory.mktemp("other"))
    with store.connect() as connection:
        connection.execute(f"COPY jobs TO '{other.folder}/all' (FORMAT {kind})")
    other.load(other.folder / "all")
    assert other.jobs() == store.jobs()


def test_half_a_core_is_rejected_and_not_rounded(store):
    store.load_text("job_id,cores\n1,2.0\n2,2.5\n")
    assert (store.job()["cores"], store.value("SELECT reason FROM rejects")) == (2, "cores: 2.5 is not a whole number")
