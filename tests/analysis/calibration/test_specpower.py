import pytest

from gridharvest.analysis.calibration.calibrate import calibrate
from gridharvest.common.errors import AnalysisError, InputError
from gridharvest.harvester.user_files.specpower import read_specpower
from gridharvest.simulator.site_files import read_site_file
from tests.support.docs import code_blocks

HEADER = "HW_CPUName|HW_CPUsEnabled|HW_HardwareThreads|ActiveIdle|100_AvgPower|Test_Method\n"
RESULTS = """\
AMD EPYC 7742 2.25Ghz|128 cores, 2 chips, 64 cores/chip|256 (2 / core)|100|400|Single Node
AMD EPYC 7742, 2.25 GHz|128 cores, 2 chips, 64 cores/chip|256 (2 / core)|120|440|Single Node
AMD EPYC 7742|64 cores, 1 chip, 64 cores/chip|128 (2 / core)|70|250|Single Node
AMD EPYC 7742|128 cores, 2 chips, 64 cores/chip|256 (2 / core)|900|4000|Multi Node
AMD EPYC 7702P (Turbo up to 3.35GHz)|64 cores, 1 chip, 64 cores/chip|128 (2 / core)|50|200|Single Node
Intel&reg; Xeon&reg; E-2388G CPU 3.20GHz|8 cores, 1 chip, 8 cores/chip|16 (2 / core)|20|80|Single Node
Intel Xeon Processor 3.4 GHz|2 cores, 2 chips, 1 core/chip|4 (2 / core)|150|300|Single Node
"""
JOBS = """\
job_id,started_at,wall_s,cores,gpus,host,cpu_model,energy_j
1,2026-01-01 00:00,3600,128,,a,AMD EPYC 7742 64-Core Processor,
2,2026-01-01 00:00,3600,128,1,b,Intel(R) Xeon(R) Gold 6130 CPU @ 2.10GHz,
""" + "".join(f"m{day},2026-01-0{day} 00:00,3600,64,,c,AMD EPYC 7702P,1800000\n" for day in range(1, 7))


def written(folder, text):
    (path := folder / "results.csv").write_text(text)
    return path


@pytest.mark.parametrize(
    ("model", "cores", "watts"),
    [
        ("AMD EPYC 7742", 128, (110, 420)),
        ("AMD EPYC 7742", 256, (110, 420)),
        ("AMD EPYC 7742", None, (110, 420)),
        ("AMD EPYC 7742", 64, (70, 250)),
        ("AMD EPYC 7742", 16, (15, 55)),
        ("AMD EPYC 7702P", 128, (50, 200)),
        ("Intel Xeon E-2388G CPU @ 3.20GHz", 16, (20, 80)),
        ("AMD EPYC 7702", 128, None),
        ("Intel Xeon Processor", 2, None),
        (None, 8, None),
    ],
)
def test_a_node_gets_the_results_of_its_own_model_and_size(tmp_path, model, cores, watts):
    found = read_specpower(written(tmp_path, HEADER + RESULTS)).lookup(model, cores)
    assert (found and (found.idle_w, found.busy_w)) == watts


def test_the_manual_s_table_is_read(tmp_path):
    (table,) = code_blocks("docs/power.md", "csv")
    assert read_specpower(written(tmp_path, table)).lookup("AMD EPYC 7742", 128).busy_w == 400


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "AMD EPYC 7742|128|256|100|400|\n", "line 2: HW_CPUsEnabled needs the cores and chips"),
        (HEADER + RESULTS + "AMD EPYC 7742|8 cores, 1 chip|8|500|400|\n", "line 9: ActiveIdle must be"),
        (HEADER + "AMD EPYC 7742|8 cores, 1 chip|8|low|400|\n", "line 2: .*ActiveIdle"),
        ("HW_CPUName,ActiveIdle\nAMD EPYC 7742,100\n", "no column HW_CPUsEnabled"),
        (HEADER, "no results"),
    ],
)
def test_a_faulty_table_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_specpower(written(tmp_path, text))


def test_calibrate_looks_up_only_what_was_not_measured_and_marks_it_assumed(store):
    store.load_text(JOBS, "jobs.csv")
    result = store.cli("calibrate", "--out", "site.yaml", "--specpower", written(store.folder, HEADER + RESULTS))
    assert "figures for 1 node type. It has no result for Intel Xeon Gold 6130." in result.stderr
    power = {nodes.cpu_model: nodes.power for nodes in read_site_file(store.folder / "site.yaml").nodes}
    assert {model: (each.busy_w, each.gpu_w, each.assumed) for model, each in power.items()} == {
        "AMD EPYC 7742": (420, 0, True),
        "Intel Xeon Gold 6130": (1280, 250, True),
        "AMD EPYC 7702P": (500, 0, False),
    }
    assert "assumed: 2 SPECpower results, for a node with 2 of these CPUs" in (store.folder / "site.yaml").read_text()
    with store.connect() as connection, pytest.raises(AnalysisError, match="read_specpower"):
        calibrate(connection, specpower="results.csv")
