"""OpenNebula's hosts."""

from collections.abc import Iterator

from gridharvest.adapters.backends.opennebula.documents import gpus_among, number, root_of, text
from gridharvest.adapters.contract import Host, InventoryFormat
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.parsing.xml_documents import elements


def lists_hosts(source: Input) -> bool:
    return root_of(source) in ("HOST", "HOST_POOL")


def read_hosts(source: Input) -> Iterator[Host]:
    for host in elements(source, "HOST", as_text=True):
        # Percent of a core, and KiB. MAX_ is what reservations and overcommitment make of TOTAL_.
        cpu = number(host, "HOST_SHARE/TOTAL_CPU", "HOST_SHARE/MAX_CPU") or 0
        memory = number(host, "HOST_SHARE/TOTAL_MEM", "HOST_SHARE/MAX_MEM") or 0
        # A host lists only the devices that its PCI filter lets through, so no GPU is no proof of none.
        gpus, gpu_model = gpus_among(host.findall("HOST_SHARE/PCI_DEVICES/PCI"))
        features = text(host, "TEMPLATE/KVM_CPU_FEATURES")
        if name := text(host, "NAME"):
            yield Host(
                name,
                text(host, "TEMPLATE/MODELNAME"),
                cpu // 100 or None,
                memory * 1024 or None,
                gpus=gpus or None,
                gpu_model=gpu_model,
                features=tuple(features.split(",")) if features else None,
            )


INVENTORIES = [InventoryFormat("onehost --xml", lists_hosts, read_hosts)]
