import json
import re

import pytest

import gridharvest
from gridharvest.common.errors import HarvesterError
from tests.adapters.swf import samples as swf
from tests.support.sources import configure
from tests.support.store import assert_has, run_cli, utc

SOURCE = "sources:\n  - name: a\n    type: file\n    path: log\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("store: a\nsoruces: []\n", "line 2: soruces: unknown key; did you mean sources?"),
        (SOURCE + "    timezone: Europe/Berln\n", "line 5: sources[0].timezone: unknown time zone 'Europe/Berln'; did"),
        (SOURCE + "    every: often\n", "line 5: sources[0].every: write a duration as 30s"),
        (SOURCE.replace("file", "flie"), "line 2: sources[0]: unknown type 'flie'; the types are"),
        (SOURCE.replace("    path: log\n", ""), "line 2: sources[0]: the key path is missing"),
        (SOURCE + SOURCE.removeprefix("sources:\n"), "two sources are called a"),
        (SOURCE + SOURCE, "line 5: the key sources appears twice"),
        ("sources:\n\t- name: a\n", "line 2: found character '\\t' that cannot start any token (indent with spaces"),
        ("workloads:\n  - {name: a, job_name: '*fold'}\n", "line 2: workloads[0].job_name: not a regular expression"),
        ("hosts:\n  - {hosts: 'wn[1-', cpu_model: X}\n", "line 2: hosts[0]: not a host list"),
        ("a: &a [x, x]\n" + "".join(f"k{n}: &a{n + 1} [*a{n or ''}, *a{n or ''}]\n" for n in range(40)), "more than"),
        ("[" * 5000, "nested too deeply"),
    ],
)
def test_a_mistake_names_line_key_and_fix(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(HarvesterError, match=re.escape(message)):
        gridharvest.check(tmp_path / "c.yaml")


def test_commands_find_the_store_zone_and_rules_in_the_configuration(tmp_path):
    (tmp_path / "gridharvest.yaml").write_text(
        "store: data/ours.duckdb\nsites: {north: {timezone: asia/tokyo}}\nworkloads: [{name: fold, queue: gpu}]\n"
    )
    run_cli("import", "-", "--site", "north", cwd=tmp_path, input="job_id,queue,started_at\n1,gpu,2026-01-01 09:00\n")
    answer = run_cli("sql", "SELECT workload, hour(started_at) AS hour FROM jobs", "--json", cwd=tmp_path)
    assert json.loads(answer.stdout) == [{"workload": "fold", "hour": 0}]
    assert (tmp_path / "data" / "ours.duckdb").exists()


def test_workload_rules_hold_for_old_and_new_jobs_until_they_are_removed(store):
    store.load_text("job_id,job_name,user_name,cores\n1,mc_ttbar_run3_17,ana,1\n2,fold_1,ana,1\n")
    rules = [{"name": r"mc-\1", "job_name": "mc_([a-z]+)_.*"}, {"name": "bo's", "user_name": "bo"}]
    gridharvest.harvest(configure(store, workloads=rules))
    store.load_text("job_id,job_name,user_name,cores\n3,mc_higgs_1,bo,1\n4,,bo,1\n")
    assert [job["workload"] for job in store.jobs()] == ["mc-ttbar", "fold", "mc-higgs", "bo's"]
    gridharvest.harvest(configure(store))
    assert [job["workload"] for job in store.jobs()] == ["mc_ttbar_run3", "fold", "mc_higgs", None]


def test_configured_site_facts_overrule_a_logs_header_and_keep_the_rest(store):
    store.load_text(swf.HEADER + swf.JOBS, site="north")
    gridharvest.harvest(configure(store, sites={"north": {"staff_groups": ["ops"]}}))
    (site,) = store.rows("FROM sites")
    assert_has(site, cores=32, timezone="America/Chicago", staff_groups=["ops"], interactive_queues=["shell"])

    grown = {"cores": 40, "capacity": [{"cores": 80, "valid_from": "2026-01-01"}]}
    gridharvest.harvest(configure(store, sites={"north": grown}))
    sizes = store.rows("SELECT cores, valid_from FROM sites ORDER BY 1")
    assert sizes == [{"cores": 40, "valid_from": None}, {"cores": 80, "valid_from": utc("2026-01-01")}]
