"""The starter's one engine-task, as an example of a handler."""

from typing import Any

from rulith.worker import Job, handler


@handler("starter.follow-up")
def plan_follow_up(job: Job) -> dict[str, Any]:
    days = 2 if job.variables["triage"]["priority"] == "MEDIUM" else 14
    return {"follow_up": {"company": job.variables["company"], "in_days": days}}
