"""Made-up jobs for the mocks of DIRAC 9 and DiracX."""

from datetime import UTC, datetime, timedelta

ORIGIN = datetime.now(UTC).replace(microsecond=0) - timedelta(days=1)


def at(seconds):
    return ORIGIN + timedelta(seconds=seconds)


def job(number, **attributes):
    return {
        **{"JobID": number, "Status": "Done", "MinorStatus": "Execution Complete", "Site": "LCG.A.example"},
        **{"Owner": "ann", "OwnerGroup": "demo_user", "VO": "demo", "JobGroup": "0042", "JobType": "User"},
        **{"SubmissionTime": at(0), "StartExecTime": at(100), "EndExecTime": at(1100), "LastUpdateTime": at(1100)},
        "RescheduleTime": None,
        **attributes,
    }


def rescheduled(number, **attributes):
    """Ran at B from 100 to 1100 and failed, then at A from 3000 to 3500."""
    return job(number, RescheduleTime=at(2000), LastUpdateTime=at(3500), **attributes)


LOG = [
    ("Submitting", "Bulk transaction confirmation", "Unknown", at(0), "JobManager"),
    ("Received", "Job accepted", "Unknown", at(1), "JobManager"),
    ("Matched", "Job Received by Agent", "Unknown", at(90), "JobAgent@LCG.B.example"),
    ("Running", "Job Initialization", "Unknown", at(100), "JobWrapper"),
    ("Running", "Application", "Unknown", at(110), "JobWrapper"),
    ("Failed", "Application Finished With Errors", "Unknown", at(1100), "JobWrapper"),
    ("Received", "Job Rescheduled", "Unknown", at(2000), "JobManager"),
    ("Running", "Job Initialization", "Unknown", at(3000), "JobWrapper"),
    ("Done", "Execution Complete", "Unknown", at(3500), "JobWrapper"),
]
