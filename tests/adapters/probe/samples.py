import json

from tests.support.samples import Sample


def record(**changes):
    values = {
        "gridharvest_probe": 1,
        "ids": {"slurm": "1"},
        "host": "n1.example.org",
        "pid": 77,
        "cpu_model": "AMD EPYC 7452 32-Core Processor",
        "program": "fold",
        "exit_code": 0,
        "started_at": 1740823262.5,
        "wall_s": 3590.0,
        "cpu_s": 6500.0,
        "max_rss_bytes": 3 * 2**30,
        "net_rx_bytes": 5000,
        "net_tx_bytes": 700,
        "net_scope": "job",
    }
    return json.dumps(values | changes) + "\n"


RECORDS = record() + record(ids={}, exit_code=-9)
SAMPLES = [Sample("probe", "probe", RECORDS, 2, RECORDS + record()[:50] + "\n", 3)]
