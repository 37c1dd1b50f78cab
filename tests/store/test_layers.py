import csv
import io
import json
from itertools import permutations

import pytest

pytestmark = pytest.mark.long


def record(backend, job_id, start, end, *, kind="job", site="north", host="wn1", job_name="", **extra):
    day = "2026-05-01 "
    return [backend, job_id, kind, site, host, job_name, day + start, day + end, json.dumps(extra)]


def load(store, *records):
    text = io.StringIO()
    header = ["backend", "job_id", "kind", "site", "host", "job_name", "started_at", "ended_at", "extra"]
    csv.writer(text).writerows([header, *records])
    store.load_text(text.getvalue())


def layers(store):
    return {job["job_id"]: (job["kind"], job["parent_job_id"], job["counted"]) for job in store.jobs()}


PILOT_ID = "3SPNDmBIXnznKZEcJoOY"
PAYLOAD = record(
    "dirac", "900", "10:05", "11:00", kind="payload", site="LCG.North.org", pilot_reference=f"https://ce/{PILOT_ID}"
)
AT_THE_CE = record("arc", PILOT_ID, "10:00", "11:05", local_job_id="41.server")
IN_BATCH = record("pbs", "41", "10:00", "11:04")


@pytest.mark.parametrize("order", list(permutations([PAYLOAD, AT_THE_CE, IN_BATCH])))
def test_three_records_of_one_job_are_counted_once_in_any_order(store, order):
    for layer in order:
        load(store, layer)
    assert layers(store) == {
        "900": ("payload", PILOT_ID, True),
        PILOT_ID: ("pilot", "41", False),
        "41": ("pilot", None, False),
    }


def test_without_a_payload_the_batch_job_counts(store):
    load(store, AT_THE_CE, IN_BATCH)
    assert layers(store) == {PILOT_ID: ("job", "41", False), "41": ("job", None, True)}


def test_each_payload_of_a_pilot_counts(store):
    payloads = [record("dirac", n, "10:05", "10:30", kind="payload", local_job_id="41") for n in ("1", "2")]
    load(store, IN_BATCH, *payloads)
    assert layers(store) == {"1": ("payload", "41", True), "2": ("payload", "41", True), "41": ("pilot", None, False)}


@pytest.mark.parametrize(
    "stranger",
    [record("pbs", "41", "18:00", "19:00"), record("pbs", "41", "10:00", "11:04", site="south", host="other")],
    ids=["another time", "another place"],
)
def test_the_same_id_elsewhere_is_another_job(store, stranger):
    load(store, AT_THE_CE, stranger)
    assert layers(store) == {PILOT_ID: ("job", None, True), "41": ("job", None, True)}


def test_a_virtual_machine_is_not_counted_beside_its_jobs(store):
    machines = [record("openstack", n, "09:00", "20:00", kind="vm", host="hv1", job_name=n) for n in ("wn1", "idle")]
    load(store, *machines, IN_BATCH)
    assert layers(store) == {"41": ("job", "wn1", True), "wn1": ("vm", None, False), "idle": ("vm", None, True)}


def test_an_htcondor_ce_and_its_pool_in_one_import(store):
    own = record("htcondor", "123.0", "10:00", "11:05", local_job_id="7.0")
    load(store, own, record("htcondor", "7.0", "10:00", "11:05", routed_from_job_id="123.0"))
    assert layers(store) == {"123.0": ("job", "7.0", False), "7.0": ("job", None, True)}


def test_an_htcondor_ce_reaches_another_batch_system_through_its_routed_copy(store):
    load(store, record("htcondor", "124.0", "10:00", "11:05", routed_from_job_id="123.0", local_job_id="41"))
    load(store, record("htcondor", "123.0", "10:00", "11:05", local_job_id="124.0"), IN_BATCH)
    assert [job_id for job_id, (_, _, counted) in layers(store).items() if counted] == ["41"]


def test_a_machine_that_still_runs_is_not_counted_beside_its_jobs(store):
    machine = record("openstack", "vm", "09:00", "", kind="vm", host="hv1", job_name="wn1")
    machine[7] = ""
    load(store, machine)
    load(store, IN_BATCH)
    assert layers(store) == {"41": ("job", "vm", True), "vm": ("vm", None, False)}


@pytest.mark.parametrize("others", [[], [IN_BATCH], [PAYLOAD], [PAYLOAD, IN_BATCH]])
def test_a_ce_record_and_its_accounting_record_are_one_job(store, others):
    load(store, AT_THE_CE, ["apel", *AT_THE_CE[1:]], *others)
    assert store.value("SELECT count(*) FROM jobs WHERE counted") == 1
