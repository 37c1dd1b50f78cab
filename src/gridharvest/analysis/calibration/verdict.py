"""Say in one sentence which what-ifs a model can be trusted for, by queue."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from gridharvest.analysis.calibration.causes.shares import MOST_QUEUES, Waiting
from gridharvest.analysis.calibration.declared.parts import DECLARED
from gridharvest.analysis.calibration.grades import NO_WAITS, Evidence, Graded, graded
from gridharvest.analysis.calibration.scoring import Score, mean_wait_s, score
from gridharvest.analysis.presenting.readable import listed, short
from gridharvest.simulator.model.site import Grade, Trust

_MOST_NAMED = 6
_QUEUE_COLUMNS = ["queue", "grade", "reason", "jobs", "real_mean_wait_s", *Score.__annotations__, "waiting"]


@dataclass(frozen=True)
class Verdict:
    """What a model can be trusted for. `str` gives the sentence."""

    grade: Grade
    """Of all scored jobs together: good, rough, poor or not judged."""
    reason: str
    """Why that grade is no better, as a clause."""
    queues: pd.DataFrame
    """A row for each of the busiest queues: `queue`, `grade`, `reason`, `jobs`, `real_mean_wait_s`, the fields of
    `Score`, and the shares of its `waiting`."""
    subjects: list[str]
    """What the model knows enough of for a what-if, such as nodes or caps."""
    is_partial: bool = False
    """Whether only the latest jobs of a long log were scored."""

    @property
    def is_judged(self) -> bool:
        """Whether the log was enough to tell anything, of the whole site or of one queue."""
        return self.grade != "not judged" or bool((self.queues["grade"] != "not judged").any())

    def __str__(self) -> str:
        if (self.queues["grade"] != "not judged").any():
            return self._by_queue()
        if self.grade == "not judged":
            return self._lack()
        where = " on the site as a whole"
        unjudged = "; no single queue has enough in the log to tell" if len(self.queues) else ""
        because = f", since {self.reason}" if self.reason else ""
        return f"{self._opening(self.grade)}{where}{because}{unjudged}."

    def _lack(self) -> str:
        question = "which what-ifs this model can be trusted for"
        if self.reason == NO_WAITS:
            return f"The log cannot tell {question}: {self.reason}."
        if self.is_partial:
            return f"The latest part of the log is too short to tell {question}: {self.reason}; validate scores more."
        return f"The log is too short to tell {question}: {self.reason}."

    def _by_queue(self) -> str:
        names = {grade: list(rows["queue"]) for grade, rows in self.queues.groupby("grade")}
        later = {"rough": "only for the direction of a change in", "poor": "do not trust it in"}
        first, *others = (grade for grade in ("good", "rough", "poor") if grade in names)
        clauses = [f"{self._opening(first)} in {_queues_in_words(names[first])}"]
        clauses += [f"{later[grade]} {_queues_in_words(names[grade])}" for grade in others]
        if "not judged" in names:
            clauses.append(f"the log is too short to tell for {_queues_in_words(names['not judged'])}")
        return "; ".join(clauses) + "."

    def _opening(self, grade: str) -> str:
        what_ifs = f"what-ifs about {listed(self.subjects, len(self.subjects))}"
        if "shares" not in self.subjects:
            what_ifs += f" (not {'shares' if 'caps' in self.subjects else 'caps or shares'})"
        openings = {
            "good": f"Trust this model for {what_ifs}",
            "rough": f"Trust this model only for the direction of {what_ifs}",
            "poor": "Trust this model for no what-if about waits",
        }
        return openings[grade]

    def trust(self, waiting: Waiting | None) -> Trust:
        """Return the site file's section on this verdict and on the causes of the waiting."""
        keys: dict[str, Any] = {"queues": dict(zip(self.queues["queue"], self.queues["grade"], strict=True))}
        keys |= waiting.overall.document() if waiting else {}
        stated = {key: value for key, value in keys.items() if value != {}}
        return Trust(verdict=str(self), grade=self.grade, **stated)


def judge(evidence: Evidence, waiting: Waiting | None, origin_s: float = 0) -> Verdict:
    """Grade a model on the evidence, as a whole and for each queue. Days count from `origin_s`."""
    all_causes = waiting.overall if waiting else None
    overall = graded(evidence, all_causes)
    queue = evidence.real.jobs.queue
    sizes = np.bincount(queue.codes[queue.codes >= 0], minlength=len(queue.categories))
    rows = []
    for code in np.argsort(-sizes, kind="stable")[: min(MOST_QUEUES, np.count_nonzero(sizes))]:
        name = str(queue.categories[code])
        its = evidence.take(np.flatnonzero(queue.codes == code))
        causes = waiting.by_queue.get(name) if waiting else None
        result = graded(its, causes or all_causes)
        # Among many queues, a fitted model gets one right by luck.
        if result.grade == "good" and overall.grade == "poor" and not evidence.is_declared:
            result = Graded("rough", "it is poor on the site as a whole")
        figures = {"jobs": len(its.real.jobs), "real_mean_wait_s": mean_wait_s(its.real)}
        figures |= asdict(score(its.real, *its.model, origin_s))
        rows.append({"queue": name, **result._asdict(), **figures, "waiting": causes and causes.document()})
    return Verdict(*overall, pd.DataFrame(rows, columns=_QUEUE_COLUMNS), _subjects(evidence))


def _subjects(evidence: Evidence) -> list[str]:
    """Return what can be changed in a what-if. Fitted caps and priorities need not be the site's, so they cannot."""
    site = evidence.site
    known = {
        "nodes": True,
        "GPUs": any(nodes.gpus for nodes in site.nodes) and evidence.real.jobs.gpus.any(),
        "load": True,
        "caps": evidence.is_declared or site.scheduler.basis.get("limits") == DECLARED,
        "shares": evidence.is_declared,
    }
    return [subject for subject, is_known in known.items() if is_known]


def _queues_in_words(names: list[str]) -> str:
    return f"the queue{'' if len(names) == 1 else 's'} {listed([short(name) for name in names], _MOST_NAMED)}"
