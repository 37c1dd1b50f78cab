"""Running and waiting jobs by their ids, from a saved queue or from a harvest."""

import json

from gridharvest import read_queue
from tests.support.sources import harvest


def saved_jobs(folder, text, **options):
    """What `read_queue` finds in this text. Times are ISO 8601 in UTC, and what is unknown is None."""
    (folder / "queue").write_bytes(text.encode())
    frame = read_queue(folder / "queue", **options)
    return json.loads(frame.set_index("job_id").to_json(orient="index", date_format="iso", date_unit="s"))


def harvested_jobs(store, source):
    """The rows of `live_jobs` after a harvest. No job may be there twice."""
    assert harvest(store, source).error is None
    rows = store.rows("FROM live_jobs")
    assert len({row["job_id"] for row in rows}) == len(rows)
    return {row["job_id"]: row for row in rows}
