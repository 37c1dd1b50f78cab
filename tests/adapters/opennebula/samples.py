from tests.support.samples import Sample

START = 1_780_000_000
HOSTS = """<HOST_POOL><HOST><ID>3</ID><NAME>hv1</NAME>
<HOST_SHARE><TOTAL_MEM>1048576</TOTAL_MEM><TOTAL_CPU>3200</TOTAL_CPU><MAX_CPU>6400</MAX_CPU><PCI_DEVICES>
<PCI><CLASS>0302</CLASS><VENDOR>10de</VENDOR><DEVICE>1eb8</DEVICE><DEVICE_NAME>TU104GL [Tesla T4]</DEVICE_NAME></PCI>
<PCI><CLASS>0300</CLASS><VENDOR>1a03</VENDOR><DEVICE>2000</DEVICE></PCI></PCI_DEVICES></HOST_SHARE>
<TEMPLATE><KVM_CPU_FEATURES>avx2,svm</KVM_CPU_FEATURES>
<MODELNAME><![CDATA[AMD EPYC 7302 16-Core Processor]]></MODELNAME></TEMPLATE></HOST></HOST_POOL>"""


def history(vm=7, seq=0, start=START, end=START + 1000, *, received=None, vcpu="<VCPU>4</VCPU>", copy="", **fields):
    """Staging takes 100 s before the VM runs and 10 s after. `copy` goes into the record's copy of the VM."""
    fields = {"STIME": start, "ETIME": end and end + 10, "RSTIME": start + 100, "RETIME": end, "ACTION": 27} | fields
    monitoring = "" if received is None else f"<CPU>200</CPU><MEMORY>5</MEMORY><NETRX>{received}</NETRX>"
    return f"""<HISTORY><OID>{vm}</OID><SEQ>{seq}</SEQ><HOSTNAME>hv1</HOSTNAME><UID>0</UID>
{"".join(f"<{name}>{value}</{name}>" for name, value in fields.items())}
<VM><ID>{vm}</ID><UID>5</UID><UNAME>ann</UNAME><GNAME>physics</GNAME><NAME>wörker-{vm}</NAME>
<STIME>{start - 30}</STIME>{copy}<MONITORING>{monitoring}</MONITORING>
<TEMPLATE><CPU>0.5</CPU>{vcpu}<MEMORY><![CDATA[2048]]></MEMORY><CONTEXT><PASSWORD>s3cret</PASSWORD></CONTEXT></TEMPLATE>
</VM></HISTORY>
"""


def in_state(state, lcm_state=0):
    return f"<STATE>{state}</STATE><LCM_STATE>{lcm_state}</LCM_STATE>"


def accounting(*records):
    return f"<HISTORY_RECORDS>\n{''.join(records)}</HISTORY_RECORDS>\n"


GOOD = (history(7), history(8))
SAMPLES = [Sample("opennebula", "opennebula", accounting(*GOOD), 2, accounting(*GOOD, history(9, RETIME="soon")), 3)]
