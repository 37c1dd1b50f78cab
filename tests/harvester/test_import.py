import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from gridharvest.common.errors import InputError
from tests.adapters.slurm.samples import PARSABLE
from tests.adapters.swf.samples import JOBS
from tests.adapters.table.samples import CSV


def test_the_summary_accounts_for_every_line(store):
    (store.folder / "dump").write_text(PARSABLE + "3|broken\n")
    result = store.cli("import", "dump")
    assert result.returncode == 0
    for part in ("2 added", "1 steps", "1 rejected", "dump, line 5: expected 13 fields, found 2", "UTC (assumed"):
        assert part in result.stdout


def test_standard_input_and_json_summary(store):
    summary = json.loads(store.cli("import", "-", "--json", "--site", "north", input=PARSABLE).stdout)
    assert (summary["added"], summary["formats"], store.job("1")["site"]) == (2, ["slurm"], "north")


def test_a_folder_may_mix_formats_and_hold_other_files(store):
    (folder := store.folder / "logs" / "old").mkdir(parents=True)
    for name, content in {"a": PARSABLE, "b": JOBS, "c": CSV, "empty": "", "README": "Our logs."}.items():
        (folder / name).write_text(content, encoding="utf-8")
    (folder / "quiet day").write_text("JobID|State\n")
    summary = store.load(folder.parent)
    assert (summary.files, summary.added) == (4, 6)
    assert sum("Passed over" in note for note in summary.notes) == 2


def test_many_small_files_keep_their_own_line_numbers(store):
    for number in range(300):
        (store.folder / f"{number:03}.log").write_text(f"JobID|State\n{number}|FAILED\n" + "?\n" * (number == 217))
    summary = store.load(*sorted(store.folder.glob("*.log")))
    assert summary.added == 300
    assert summary.problems == [f"{store.folder}/217.log, line 3: expected 2 fields, found 1"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"Dear all,\nthe cluster is down.\n", "not a known format"),
        (bytes(range(256)) * 9, "not a known format"),
        (b"JobID|State\nfirst|FAILED\n", 'no readable slurm record; line 2: JobID: cannot read "first"'),
        (gzip.compress(PARSABLE.encode())[:-20], "cut short"),
        (b"JobID|State\n1|FAILED\n" + b"x" * 2**25, "line 3: a line longer than 8 MiB"),
    ],
    ids=["empty", "prose", "binary", "no record", "truncated", "long line"],
)
def test_one_unusable_file_fails_the_import_and_leaves_the_store_untouched(store, content, cause):
    store.load_text(JOBS)
    before = store.path.read_bytes()
    (store.folder / "good").write_text(PARSABLE)
    (store.folder / "bad").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.*{cause}"):
        store.load(store.folder / "good", store.folder / "bad")
    assert store.path.read_bytes() == before
    assert not list(store.folder.glob("*.work-*"))


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["missing.log"], 1, "missing.log: no such file"),
        (["-", "--timezone", "Europe/Berln"], 1, "unknown time zone"),
        (["-", "--format", "slrum"], 2, "slurm"),
        ([], 2, "FILES"),
    ],
)
def test_mistakes_get_a_message_and_no_traceback(store, arguments, status, message):
    result = store.cli("import", *arguments, input=PARSABLE)
    assert (result.returncode, message in result.stderr, "Traceback" in result.stderr) == (status, True, False)


def test_the_newest_record_wins(store):
    store.load_text("job_id,wall_s,state,failure_reason\n1,5,failed,disk\n")
    summary = store.load_text("job_id,wall_s,state\n1,7,completed\n2,1,completed\n")
    assert (summary.added, summary.updated) == (1, 1)
    assert (store.job("1")["wall_s"], store.job("1")["failure_reason"]) == (7, None)


@pytest.mark.long
def test_simultaneous_imports_lose_nothing(store):
    def run(number):
        return store.cli("import", "-", input=f"job_id,wall_s\n{number},1\n").returncode

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(4))) == [0] * 4
    assert len(store.jobs()) == 4


def test_the_workload_is_the_names_stem(store):
    stems = {"fold_0017.sh": "fold", "prod2-33": "prod2", "run7": "run", "mc_9f86d081aa": "mc", "1234": "1234"}
    store.load_text("job_id,job_name,cores\n" + "".join(f"{name},{name},1\n" for name in stems))
    assert {job["job_name"]: job["workload"] for job in store.jobs()} == stems


def test_standard_input_with_no_record_fails_beside_a_good_file_too(store):
    (store.folder / "good").write_text(PARSABLE)
    result = store.cli("import", "good", "-", input="JobID|State\n")
    assert (result.returncode, "standard input: no readable" in result.stderr, store.path.exists()) == (1, True, False)
