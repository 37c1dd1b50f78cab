from tests.adapters.panda.samples import CSV
from tests.support.shared import shared
from tests.support.store import assert_has


def test_units_and_empty_cells(store):
    store.load_text(CSV, site="ignored")
    assert_has(
        store.job("11"),
        site="NORTH_MCORE",
        workload="900",
        wall_s=1000,
        wait_s=30,
        cpu_s=7200,
        hs23=12,
        work_units=500,
        max_rss_bytes=2 * 2**20,
    )
    assert_has(store.job("12"), wait_s=None, hs23=None, work_units=None, max_rss_bytes=None)


def test_each_real_file_is_one_task(store):
    assert store.load(shared("data/panda")).rejected == 0
    tasks = store.rows("SELECT workload, count(*), count(DISTINCT site) FROM jobs GROUP BY 1 ORDER BY 1")
    assert [tuple(task.values()) for task in tasks] == [
        ("13332803", 668, 1),
        ("13743294", 994, 7),
        ("14287024", 249, 2),
        ("14773217", 464, 10),
    ]


def test_share_platform_and_task_and_an_unreadable_optional_cell(store):
    store.load_text("PandaID,jediTaskID,gshare,cmtConfig,wall_time,maxRSS\n1,900,Express,x86_64-el9,60,#VALUE!\n")
    assert_has(store.job(), array_id="900", qos="Express", constraints="x86_64-el9", wall_s=60, max_rss_bytes=None)
    assert "maxrss: cannot read" in store.job()["extra"]
