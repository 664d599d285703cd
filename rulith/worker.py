"""The Python API for your own workers. docs/workers.md has the details.

from rulith.worker import handler

@handler("crm.sync")
def sync(job):
    return {"crm_id": create_contact(job.variables["lead"], idempotency_key=job.id)}
"""

from workers.handlers import BusinessError, Job, handler

__all__ = ["BusinessError", "Job", "handler"]
