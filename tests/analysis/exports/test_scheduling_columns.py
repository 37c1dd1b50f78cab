"""What store format 2 added goes out with the exports, as far as each format can hold it."""

import gridharvest
from tests.support.store import Store

JOBS = """\
job_id,cluster,queue,submitted_at,started_at,ended_at,cores,depends_on,array_id,array_limit,qos,eligible_at,gpu_utilization
70,east,q,1767225600,1767225600,1767225900,1,,,,high,1767225600,0.5
71_1,east,q,1767225610,1767225610,1767225700,1,,71,2,,,
70,west,q,1767225620,1767225620,1767225630,1,,,,,,
72,east,q,1767225650,1767225900,1767225950,1,"70,71",,,,1767225900,
73,east,q,1767226000,1767226000,1767226100,1,"71,5",,,,,
"""


def exported_and_read(store, tmp_path_factory, format):
    store.load_text(JOBS)
    other = Store(tmp_path_factory.mktemp("other"))
    with store.connect() as connection:
        gridharvest.export(connection, format, other.folder / "out")
    other.load(other.folder / "out")
    return other


def test_parquet_keeps_every_column(store, tmp_path_factory):
    other = exported_and_read(store, tmp_path_factory, "parquet")
    assert other.jobs() == store.jobs()
    assert other.job("72")["depends_on"] == ["70", "71"]


def test_swf_names_the_cluster_and_the_awaited_job_that_ended_last(store, tmp_path_factory):
    other = exported_and_read(store, tmp_path_factory, "swf")
    rows = other.rows("SELECT cluster, depends_on, (extra ->> 'think_time_s')::DOUBLE FROM jobs ORDER BY job_id")
    assert [tuple(row.values()) for row in rows] == [
        ("east", None, None),
        ("east", None, None),
        ("west", None, None),
        ("east", ["1"], None),
        ("east", ["2"], 300),
    ]
