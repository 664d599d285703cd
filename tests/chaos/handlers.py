from rulith.worker import handler


@handler("work")
def work(job):
    return {"worked": job.variables.get("worked", 0) + 1}
