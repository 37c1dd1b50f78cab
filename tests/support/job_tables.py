"""Jobs written as a CSV file with the view's own columns."""

import pandas as pd


def load_jobs(store, jobs, name="jobs.csv", **options):
    """`jobs` is anything that makes a data frame. Ids and a default state are filled in."""
    frame = pd.DataFrame(jobs)
    defaults = {"job_id": [f"{name}-{row}" for row in range(len(frame))], "state": "completed"}
    frame = frame.assign(**{column: value for column, value in defaults.items() if column not in frame})
    store.load_text(frame.to_csv(index=False), name, format="csv", **options)
