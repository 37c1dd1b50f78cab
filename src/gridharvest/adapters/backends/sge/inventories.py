"""Read `qhost -xml`. It names no CPU or GPU model, unless the site keeps them in complexes and adds `-F`."""

import re
from collections.abc import Iterator

from gridharvest.adapters.contract import Host, InventoryFormat
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.xml_documents import elements


def recognises(source: Input) -> bool:
    return bool(re.search(r"<qhost[\s>]", source.head))


def read(source: Input) -> Iterator[Host]:
    for host in elements(source, "host"):
        values = {value.get("name"): (value.text or "").strip() for value in host}
        processors = values.get("num_proc", "")
        memory = re.fullmatch(r"(\d+(?:\.\d+)?)([KMGT])", values.get("mem_total", ""))
        if host.get("name", "global") != "global":
            yield Host(
                host.attrib["name"],
                cpu_model=values.get("cpu_model") or None,
                cores=int(processors) if processors.isdigit() else None,
                memory_bytes=round(float(memory[1]) * 1024 ** " KMGT".index(memory[2])) if memory else None,
                gpu_model=values.get("gpu_model") or None,
            )


INVENTORIES = [InventoryFormat("qhost -xml", recognises, read)]
