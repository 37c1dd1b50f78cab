"""Calendars that name nodes."""

from datetime import timedelta

import pytest

from gridharvest.analysis.simulation.downtime import as_downtime, with_downtime
from gridharvest.common.errors import AnalysisError, InputError
from gridharvest.harvester.user_files.downtime import read_downtime
from tests.support.replays import after, job, load_jobs, small_site
from tests.support.shared import shared

SPAN = "2026-01-01,2026-01-02"
TWO_TYPES = [{"name": name, "count": 2, "cores": 1, "cpu_model": name} for name in ("Old", "New")]


def calendar(tmp_path, text):
    (path := tmp_path / "down.csv").write_text(text)
    return read_downtime(path)


def closed_nodes(sites, nodes, connection=None):
    (changed,), notes = with_downtime(connection, [sites], [as_downtime((after(0), after(1), nodes))])
    return [[span.nodes for span in site.downtime] for site in changed], " ".join(notes)


@pytest.mark.parametrize("column", ["node", "Nodes", "host", "NodeName", "Host name", "node_list", "machine"])
def test_a_node_column_is_read_and_a_blank_is_the_whole_site(tmp_path, column):
    spans = calendar(tmp_path, f'start,end,{column},why\n{SPAN},"c[01-02,07] f1",fan\n{SPAN},,power\n')
    assert [span.nodes for span in spans] == [["c[01-02,07],f1"], None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"start,end,affected workers\n{SPAN},c1\n", "the column affected workers suggests"),
        (f"start,end,partition\n{SPAN},gpu\n", "the column partition suggests"),
        (f"start,end,node,host\n{SPAN},c1,c2\n", "both node and host"),
        (f"start,end,node\n{SPAN},c[1-\n", "line 2: cannot read the node list"),
        (f"start,end,node\n{SPAN},c[1,2]\n", "line 2"),
        (f"start,end,running_jobs\n{SPAN},die\n", "line 2: running_jobs is finish, requeue or cancel"),
    ],
)
def test_a_calendar_that_might_close_too_much_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        calendar(tmp_path, text)


def test_real_slurm_events_give_the_drained_node_alone():
    (span,) = read_downtime(shared("data/slurm-trials/base/rules/events.txt"))
    assert (span.nodes, span.end - span.start) == (["c2"], timedelta(minutes=2))


def test_a_slurm_event_that_has_not_ended_lasts_a_year(tmp_path):
    (span,) = calendar(tmp_path, "NodeName|TimeStart|TimeEnd|State\nc2|2026-01-01T00:00:00|Unknown|DOWN\n")
    assert span.end - span.start == timedelta(days=365)


def test_a_node_goes_down_at_the_site_that_names_it():
    north = small_site(nodes=[{"name": "n", "count": 2, "cores": 1, "names": "n[1-2].north.org"}])
    south = small_site(nodes=[{"name": "s", "count": 2, "cores": 1, "names": "s[1-2]"}])
    assert closed_nodes([north, south], "n2") == ([[["n2.north.org"]], []], "")
    with pytest.raises(AnalysisError, match="names n3, but the site file has no such node"):
        closed_nodes([north], "n[2-3]")


def test_with_one_type_and_no_names_each_name_takes_another_node():
    nodes, notes = closed_nodes([small_site(3)], ["a", "n-1", "b", "a"])
    assert nodes == [[["n-2", "n-1", "n-3"]]]
    assert "a is taken to be n-2 and b is taken to be n-3" in notes
    with pytest.raises(AnalysisError, match="more nodes than the 3"):
        closed_nodes([small_site(3)], "c[1-4]")


def test_with_several_types_the_store_tells_which(store):
    load_jobs(store, job("1", 0, host="a", cpu_model="New"))
    with store.connect() as connection:
        assert closed_nodes([small_site(nodes=TWO_TYPES)], "a", connection)[0] == [[["New-1"]]]
        with pytest.raises(AnalysisError, match="the node b, whose type may be Old or New"):
            closed_nodes([small_site(nodes=TWO_TYPES)], "b", connection)


def test_a_host_with_no_cpu_model_is_of_the_smallest_type_that_holds_its_peak(store):
    load_jobs(store, job("1", 0, host="a", cores=3), job("2", 50, host="a", cores=3))
    site = small_site(nodes=[{"name": f"c{cores}", "count": 2, "cores": cores} for cores in (4, 8, 16)])
    with store.connect() as connection:
        assert closed_nodes([site], "a", connection)[0] == [[["c8-1"]]]
