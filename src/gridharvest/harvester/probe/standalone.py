#!/usr/bin/env python3
"""Run a command and record the RAM, CPU, disk and network use of its whole process tree.

This file is shipped alone to worker nodes, so it needs only Linux and the standard library of Python 3.6.
"""

import argparse
import ctypes
import ipaddress
import json
import math
import os
import re
import resource
import signal
import socket
import struct
import sys
import time
from collections import Counter, namedtuple
from contextlib import suppress
from pathlib import Path

FORMAT = 1
MOST_SAMPLES = 1000
# Sampling may take this share of one core.
SAMPLING_SHARE = 0.004
PASSED_ON = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "XCPU", "CONT", "URG")

_PR_SET_CHILD_SUBREAPER = 36
_SI_KERNEL = 0x80
_PACKET_HEADER_BYTES = 66
# Places in /proc/PID/stat, counted from the state.
_PARENT = 1
_CPU_TICKS = slice(11, 15)
_THREADS = 17
_RESIDENT_PAGES = 21
# From sock_diag(7): constants, then places in a reply.
_NETLINK_SOCK_DIAG = 4
_BY_FAMILY = 20
_DUMP_REQUEST = 0x301
_TCP_INFO = 2
_ALL_BUT_TIME_WAIT_AND_LISTEN = 0xBBF
_INODE_AT = 84
_ATTRIBUTES_AT = 88
_BYTE_COUNTS_AT = 124
# ARP, clock and name look-ups go on at any host.
_CHATTER_BYTES_PER_S = 1000
_INTERPRETERS = r"(python|pypy|perl|ruby|julia|node|lua|php|Rscript|tclsh|(ba|da|k|z|c|tc)?sh)[\d.]*"
# These have the batch system start the tasks, outside the probe's process tree.
_LAUNCHERS = {"srun", "blaunch", "pbsdsh", "pbs_tmrsh", "qrsh"}

Sample = namedtuple("Sample", "seconds memory cpu_s disk traffic")


def read(path: str) -> str:
    """Return the file's text, or "" if the process has gone or the kernel does not offer the file."""
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def number_after(text: str, name: str) -> "int | None":
    """Return the number on the line of `text` that starts with `name` and a colon, or None."""
    found = re.search(r"^" + name + r":\s*(\d+)", text, re.MULTILINE)
    return int(found.group(1)) if found else None


def job_ids() -> "dict[str, str]":
    """Return the job ids that the layers around this process have left in its environment, outermost first."""
    env = {name: value for name, value in os.environ.items() if value not in ("", "undefined")}
    ad = dict(re.findall(r"^(ClusterId|ProcId) = (\d+)", read(env.get("_CONDOR_JOB_AD", "")), re.MULTILINE))
    if env.get("LSB_JOBINDEX") == "0":
        del env["LSB_JOBINDEX"]
    spellings = {
        "slurm": ("{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}", "{SLURM_JOB_ID}"),
        "pbs": ("{PBS_JOBID}",),
        "sge": ("{JOB_ID}.{SGE_TASK_ID}", "{JOB_ID}") if "SGE_ROOT" in env or "SGE_TASK_ID" in env else (),
        "lsf": ("{LSB_JOBID}[{LSB_JOBINDEX}]", "{LSB_JOBID}"),
        "htcondor": ("{ClusterId}.{ProcId}",),
        "dirac": ("{DIRACJOBID}", "{JOBID}") if any(name.startswith("DIRAC") for name in env) else (),
        "panda": ("{PandaID}", "{PANDAID}"),
    }
    ids: dict[str, str] = {}
    for backend, templates in spellings.items():
        for template in templates:
            with suppress(KeyError):
                ids.setdefault(backend, template.format_map(dict(env, **ad)))
    return ids


def first_count(*texts: "str | None") -> "int | None":
    """Return the first of `texts` that is a positive whole number, or None."""
    return next((int(text) for text in texts if text and re.fullmatch(r"[1-9][0-9]{0,8}", text)), None)


def task_count() -> int:
    """Return how many tasks a parallel launcher has started, of which this process is one."""
    names = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
    return first_count(*map(os.environ.get, names)) or 1


def allocated_cores() -> "int | None":
    """Return the cores that the innermost layer around this process has given it, or None if none says."""
    env = os.environ
    if task_count() > 1:
        return first_count(env.get("SLURM_CPUS_PER_TASK"), env.get("OMP_NUM_THREADS"))
    slot = re.search(r"^Cpus = (\d+)", read(env.get("_CONDOR_MACHINE_AD", "")), re.MULTILINE)
    request = re.search(r"^RequestCpus = (\d+)", read(env.get("_CONDOR_JOB_AD", "")), re.MULTILINE)
    return first_count(
        *map(env.get, ("DIRAC_JOB_PROCESSORS", "ATHENA_CORE_NUMBER", "ATHENA_PROC_NUMBER")),
        *(found.group(1) for found in (slot, request) if found),
        *map(env.get, ("SLURM_CPUS_ON_NODE", "SLURM_CPUS_PER_TASK", "PBS_NP", "NCPUS", "NSLOTS", "LSB_DJOB_NUMPROC")),
    )


def program_name(command: "list[str]") -> str:
    """Return the command's name, or that of the script which it interprets. Other arguments may hold secrets."""
    name = Path(command[0]).name
    if re.fullmatch(_INTERPRETERS, name):
        for before, word in zip(command, command[1:]):
            if not word.startswith("-"):
                is_module = before == "-m" and re.fullmatch(r"[\w.]+", word)
                return Path(word).name if is_module or os.path.isfile(word) else name  # noqa: PTH113
    return name


def thinned(samples: "list[Sample]") -> "list[Sample]":
    """Return half of `MOST_SAMPLES`, evenly spread over time. Each has the highest memory of those that it replaces."""
    step = 2 * samples[-1].seconds / MOST_SAMPLES
    slots: dict[float, Sample] = {}
    for sample in samples:
        slot = sample.seconds // step
        slots[slot] = sample._replace(memory=max(sample.memory, slots.get(slot, sample).memory))
    return [slots[slot] for slot in sorted(slots)]


class Tree:
    """This process's descendants. It adopts orphans, so a daemon that a payload starts stays among them."""

    def __init__(self) -> None:
        self.unrelated: set[str] = set()
        # A shell that execs the probe hands it the usage of the commands that it ran before.
        self.own_io = read("/proc/self/io")
        self.earlier = resource.getrusage(resource.RUSAGE_CHILDREN)

    def members(self) -> "dict[str, list[str]]":
        """Return each descendant's stat fields, from its state on, by its process id."""
        running = {name for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208
        running.discard(str(os.getpid()))
        self.unrelated &= running
        stats = {pid: read("/proc/" + pid + "/stat").rpartition(")")[2].split() for pid in running - self.unrelated}
        found: dict[str, list[str]] = {}
        parents = {str(os.getpid())}
        while parents:
            children = {pid: stat for pid, stat in stats.items() if stat and stat[_PARENT] in parents}
            found.update(children)
            parents = set(children)
        # Not simply all the others: a process whose parent ended just now is ours, but is not yet seen to be.
        self.unrelated |= {
            pid for pid, stat in stats.items() if stat and (stat[_PARENT] == "0" or stat[_PARENT] in self.unrelated)
        }
        return found

    def cpu_s(self, members: "dict[str, list[str]]") -> float:
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        ticks = sum(int(count) for stat in members.values() for count in stat[_CPU_TICKS])
        return sum(ended[:2]) - sum(self.earlier[:2]) + ticks / os.sysconf("SC_CLK_TCK")

    def runnable_threads(self, members: "dict[str, list[str]]") -> int:
        states = []
        for pid, stat in members.items():
            if stat[_THREADS] == "1":
                states.append(stat[0])
                continue
            with suppress(OSError):
                for thread in os.scandir("/proc/" + pid + "/task"):
                    states += read(thread.path + "/stat").rpartition(")")[2].split()[:1]
        return states.count("R")

    def has_launcher(self, members: "dict[str, list[str]]") -> bool:
        return any(read("/proc/" + pid + "/comm").strip() in _LAUNCHERS for pid in members)

    def single_peak_bytes(self) -> int:
        """Return the highest peak of any ended process, or 0 if it may only be that of the probe it was forked from."""
        peak_kb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        floor_kb = max(1.1 * (number_after(read("/proc/self/status"), "VmHWM") or 0), self.earlier.ru_maxrss)
        return peak_kb * 1024 if peak_kb > floor_kb else 0

    def memory_bytes(self, members: "dict[str, list[str]]") -> int:
        """Return the resident memory of all `members`. Pages that several share are counted once."""
        total = 0
        for pid, stat in members.items():
            share_kb = number_after(read("/proc/" + pid + "/smaps_rollup"), "Pss") if len(members) > 1 else None
            total += int(stat[_RESIDENT_PAGES]) * resource.getpagesize() if share_kb is None else share_kb * 1024
        return total

    def disk_bytes(self, members: "dict[str, list[str]]") -> "list[int | None]":
        """Return the bytes read and written so far. A process's counts include its children that have ended."""
        texts = [read("/proc/" + pid + "/io") for pid in ["self", *members]]
        return [
            sum(number_after(text, name) or 0 for text in texts) - (number_after(self.own_io, name) or 0)
            if self.own_io
            else None
            for name in ("read_bytes", "write_bytes")
        ]

    def sockets(self, members: "dict[str, list[str]]") -> "set[int]":
        """Return the inodes of the sockets that `members` have open."""
        inodes = set()
        for pid in members:
            with suppress(OSError):
                for entry in os.scandir("/proc/" + pid + "/fd"):
                    with suppress(OSError):
                        target = os.readlink(entry.path)
                        if target.startswith("socket:["):
                            inodes.add(int(target[8:-1]))
        return inodes


class Network:
    """Linux counts bytes for each interface and each open TCP connection, but not for a process.

    The figures are the job's own if it has its own network namespace, or if its sampled connections explain
    what other processes' connections do not. Otherwise they are the host's. Loopback traffic never counts.
    """

    def __init__(self) -> None:
        self.by_interface: dict[str, list[int]] = {}
        self.interfaces_at_start = self.interfaces()
        self.at_start = self.connections()
        self.latest: dict[int, tuple[int, int]] = {}
        self.own: set[int] = set()

    def interfaces(self) -> "list[int]":
        """Return bytes and packets received, then sent. Bridges and bonds would repeat their members' counts."""
        rows = [line.replace(":", " ").split() for line in read("/proc/self/net/dev").splitlines()[2:]]
        cards = [row for row in rows if Path("/sys/class/net", row[0], "device").exists()]
        counted = [row for row in rows if row[0] != "lo" and (not cards or row in cards)]
        # An interface may be gone by the last sample, and what it carried still counts.
        self.by_interface.update({row[0]: [int(row[place]) for place in (1, 2, 9, 10)] for row in counted})
        return [sum(counts[place] for counts in self.by_interface.values()) for place in range(4)]

    def connections(self) -> "dict[int, tuple[int, int]]":
        """Return the bytes received and sent by each TCP socket's inode. sock_diag(7) needs no privilege."""
        counts = {}
        for family in (socket.AF_INET, socket.AF_INET6):
            with suppress(OSError), socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as link:
                link.settimeout(1)
                request = struct.pack("BBBxI48x", family, socket.IPPROTO_TCP, _TCP_INFO, _ALL_BUT_TIME_WAIT_AND_LISTEN)
                header = struct.pack("IHHII", 16 + len(request), _BY_FAMILY, _DUMP_REQUEST, 0, 0)
                link.send(header + request)
                for message in self._messages(link):
                    if self._stays_on_host(family, message):
                        continue
                    offset = _ATTRIBUTES_AT
                    while offset + 4 <= len(message):
                        size, kind = struct.unpack_from("HH", message, offset)
                        if kind == _TCP_INFO and size >= _BYTE_COUNTS_AT + 16:
                            sent, received = struct.unpack_from("=QQ", message, offset + _BYTE_COUNTS_AT)
                            (inode,) = struct.unpack_from("I", message, _INODE_AT)
                            counts[inode] = (received, sent)
                        offset += max(4, (size + 3) & ~3)
        counts.pop(0, None)
        return counts

    def _stays_on_host(self, family: int, message: bytes) -> bool:
        near = message[24:40]
        far = message[40:56]
        if family == socket.AF_INET:
            return near == far or ipaddress.IPv4Address(far[:4]).is_loopback
        address = ipaddress.IPv6Address(far)
        return near == far or (address.ipv4_mapped or address).is_loopback

    def _messages(self, link: socket.socket) -> "list[bytes]":
        messages: list[bytes] = []
        while True:
            data = link.recv(65536)
            while data:
                size, kind = struct.unpack_from("IH", data)
                if kind != _BY_FAMILY:
                    return messages
                messages.append(data[:size])
                data = data[(size + 3) & ~3 :]

    def sample(self, own_sockets: "set[int]") -> "dict[str, list[int]]":
        """Return bytes received and sent so far: by the `host`, and on the job's `own` and `others`' sockets."""
        self.own |= own_sockets
        self.latest.update(self.connections())
        moved = [now - before for now, before in zip(self.interfaces(), self.interfaces_at_start)]
        totals = {"host": moved[::2], "packets": moved[1::2], "own": [0, 0], "others": [0, 0]}
        for inode, counts in self.latest.items():
            for way, before in enumerate(self.at_start.get(inode, (0, 0))):
                totals["own" if inode in self.own else "others"][way] += counts[way] - before
        return totals

    def attribute(self, totals: "dict[str, list[int]]", seconds: float) -> "tuple[str, str]":
        """Return the scope of the figures, job or host, and the key of `totals` that holds them."""
        with suppress(OSError):
            if Path("/proc/self/net/dev").stat().st_ino != Path("/proc/1/net/dev").stat().st_ino:
                return "job", "host"
        unexplained = sum(totals["host"]) - _PACKET_HEADER_BYTES * sum(totals["packets"]) - sum(totals["others"])
        unexplained -= int(_CHATTER_BYTES_PER_S * seconds)
        return ("job", "own") if sum(totals["own"]) >= 0.97 * unexplained else ("host", "host")


class Recorder:
    """Samples the process tree and the network, and makes the job's record from the samples."""

    def __init__(self) -> None:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.tree = Tree()
        self.network = Network()
        self.started_at = time.time()
        self.started = time.monotonic()
        self.samples: list[Sample] = []
        self.peak_bytes = 0
        self.allocated_cores = allocated_cores()
        self.ms_by_threads: Counter[int] = Counter()
        self.handed_off = False

    def sample(self) -> float:
        """Take a sample, and return the seconds until the next is due."""
        cpu_before = time.process_time()
        elapsed = time.monotonic() - self.started
        members = self.tree.members()
        memory = self.tree.memory_bytes(members)
        self.peak_bytes = max(self.peak_bytes, memory)
        self.handed_off = self.handed_off or self.tree.has_launcher(members)
        if not self.allocated_cores:
            since_ms = 1000 * (elapsed - (self.samples[-1].seconds if self.samples else 0))
            self.ms_by_threads[self.tree.runnable_threads(members)] += round(since_ms)
        if len(self.samples) >= MOST_SAMPLES:
            self.samples = thinned(self.samples)
        traffic = self.network.sample(self.tree.sockets(members))
        self.samples.append(Sample(elapsed, memory, self.tree.cpu_s(members), self.tree.disk_bytes(members), traffic))
        # Early on, a costly sample may not stretch the pause so far that a short job ends unseen.
        affordable = min((time.process_time() - cpu_before) / SAMPLING_SHARE, max(1, elapsed))
        return max(0.1, min(elapsed / 100, 5), affordable)

    def busy_cores(self) -> int:
        """Return the median count of threads that wanted a core, weighted by the work that they had."""
        work = {threads: threads * ms for threads, ms in self.ms_by_threads.items()}
        half = sum(work.values()) / 2
        usual = min(count for count in work if sum(work[fewer] for fewer in work if fewer <= count) >= half)
        last = self.samples[-1]
        return max(1, usual, math.ceil(float(last.cpu_s / last.seconds) - 0.1))

    def record(self, labels: "dict[str, object]", exit_code: int) -> "dict[str, object]":
        """Take a last sample, and return the job's record."""
        self.sample()
        wall_s, _, cpu_s, disk, traffic = self.samples[-1]
        scope, counters = self.network.attribute(traffic, wall_s)
        model = re.search(r"^(?:model name|cpu)\s*: (.+)", read("/proc/cpuinfo"), re.MULTILINE)
        return {
            "gridharvest_probe": FORMAT,
            "ids": job_ids(),
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "cpu_model": model and model.group(1),
            **labels,
            "cores": self.allocated_cores or self.busy_cores(),
            "cores_basis": "allocated" if self.allocated_cores else "assumed from busy threads",
            "tasks": task_count(),
            "handed_off": self.handed_off,
            "exit_code": exit_code,
            "started_at": round(self.started_at, 3),
            "wall_s": round(wall_s, 3),
            "cpu_s": round(cpu_s, 3),
            "max_rss_bytes": max(self.peak_bytes, self.tree.single_peak_bytes()) or None,
            "disk_read_bytes": disk[0],
            "disk_write_bytes": disk[1],
            "net_rx_bytes": traffic[counters][0],
            "net_tx_bytes": traffic[counters][1],
            "net_scope": scope,
            "probe_cpu_s": round(time.process_time(), 3),
            "sample_columns": ["s", "rss_bytes", "cpu_s", "disk_read", "disk_write", "net_rx", "net_tx"],
            "samples": [
                [round(s, 2), rss, round(cpu, 2), *io, *net[counters]] for s, rss, cpu, io, net in self.samples
            ],
        }


def complain(text: str) -> None:
    with suppress(OSError):
        os.write(2, ("gridharvest probe: " + text + "\n").encode(errors="replace"))


def start(command: "list[str]", mask: "set[int | signal.Signals]") -> int:
    """Start `command` with the signal `mask`, and return its process id."""
    pid = os.fork()
    if pid:
        return pid
    try:
        # Undo what Python did to this process: it ignores two signals, and may set a locale.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        if "\0LC_CTYPE=" not in "\0" + read("/proc/self/environ"):
            os.environ.pop("LC_CTYPE", None)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.execvp(command[0], command)
    except OSError as error:
        complain(command[0] + ": " + str(error.strerror))
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)
    finally:
        os._exit(126)


def run(
    command: "list[str]", out: "str | None" = None, workload: "str | None" = None, work_units: "float | None" = None
) -> int:
    """Run and record `command`, and return its exit status, or minus the signal that ended it.

    A failure to measure is only reported.
    """
    awaited = {signal.Signals["SIG" + name] for name in PASSED_ON} | {signal.SIGCHLD}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    target = Path(out or "gridharvest-probe-" + socket.gethostname() + "-" + str(os.getpid()) + ".jsonl")
    labels: dict[str, object] = {"program": program_name(command), "workload": workload, "work_units": work_units}
    recorder = None
    try:
        recorder = Recorder()
    except Exception as error:
        complain("cannot measure here: " + repr(error))

    payload = start(command, mask)
    status = None
    due = time.monotonic() + 0.05
    while status is None:
        received = signal.sigtimedwait(awaited, max(0, due - time.monotonic()))
        # What the terminal sends has reached the payload already.
        if received and received.si_signo != signal.SIGCHLD and received.si_code != _SI_KERNEL:
            with suppress(OSError):
                os.kill(payload, received.si_signo)
        with suppress(ChildProcessError):
            for pid, ended in iter(lambda: os.waitpid(-1, os.WNOHANG), (0, 0)):
                if pid == payload:
                    status = -os.WTERMSIG(ended) if os.WIFSIGNALED(ended) else os.WEXITSTATUS(ended)
        if status is None and time.monotonic() >= due:
            due = time.monotonic() + 5
            with suppress(Exception):
                due = (recorder.sample() if recorder else 3600) + time.monotonic()

    try:
        if recorder:
            target.parent.mkdir(parents=True, exist_ok=True)
            # One unbuffered write, so that many jobs can append to one file.
            with target.open("ab", buffering=0) as file:
                file.write(json.dumps(recorder.record(labels, status), separators=(",", ":")).encode() + b"\n")
    except Exception as error:
        complain("the job's record is lost: " + str(error))
    return status


def exit_as(status: int) -> None:
    """End this process the way the payload ended."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage="%(prog)s [OPTIONS] -- COMMAND...", description=__doc__.splitlines()[0])
    parser.add_argument("--out", metavar="FILE", help="append the record to this file")
    parser.add_argument("--workload", metavar="NAME", help="the label of jobs like this one")
    parser.add_argument("--work-units", metavar="N", type=positive_number, help="the events or the like that it does")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    words = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not words:
        parser.error("give a command to run")
    exit_as(run(words, arguments.out, arguments.workload, arguments.work_units))
