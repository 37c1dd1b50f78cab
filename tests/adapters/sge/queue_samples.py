"""Made-up running and waiting jobs."""


def entry(number, state="qw", more="", slots=1):
    time_tag = "JB_submission_time" if "q" in state else "JAT_start_time"
    return f"""
    <job_list state="{"pending" if "q" in state else "running"}">
      <JB_job_number>{number}</JB_job_number>
      <JAT_prio>0.55500</JAT_prio>
      <JB_name>r&amp;d_7</JB_name>
      <JB_owner>ada</JB_owner>
      <state>{state}</state>
      <{time_tag}>2026-03-02T10:00:00</{time_tag}>
      <slots>{slots}</slots>{more}
    </job_list>"""


def qstat(running="", waiting=""):
    return f"""<?xml version='1.0'?>
<job_info  xmlns:xsd="http://example.org/qstat.xsd">
  <queue_info>{running}
  </queue_info>
  <job_info>{waiting}
  </job_info>
</job_info>
"""


def on(host, role="MASTER"):
    return f"<queue_name>long.q@{host}</queue_name><master>{role}</master>"
