"""The probe's accuracy and cost on a 30 s payload that uses known memory and CPU time, and talks only to itself."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from support.measuring import GRIDHARVEST, measure

MIB = 2**20
KNOWN = {"max_rss_bytes": 1024 * MIB, "cpu_s": 30}
PAYLOAD = """
import socket, threading, time
held = b"x" * 2**30
server = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(server.getsockname())
peer = server.accept()[0]
threading.Thread(target=lambda: [client.sendall(bytes(2**20)) for _ in range(500)]).start()
left = 500 * 2**20
while left:
    left -= len(peer.recv(2**20))
while time.process_time() < 30:
    pass
"""

with TemporaryDirectory() as folder:
    out = Path(folder, "probe.jsonl")
    measure(GRIDHARVEST, "probe", "--out", out, "--", sys.executable, "-Sc", PAYLOAD)
    record = json.loads(out.read_text())
for name, known in KNOWN.items():
    print(f"{name}: {record[name] / known - 1:+.1%} off")
print(f"network: {record['net_rx_bytes'] + record['net_tx_bytes']:,} bytes of the {record['net_scope']}")
print(f"probe's own CPU time, start-up included: {record['probe_cpu_s'] / record['cpu_s']:.2%} of the payload's")
