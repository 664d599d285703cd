from engine.runs.models import OPEN_TASK, UNFINISHED_JOB, Child, Incident, Job, Subscription, Task, Timer


def assert_nothing_open(run_id):
    left = [
        Job.objects.filter(state__in=UNFINISHED_JOB),
        Task.objects.filter(status__in=OPEN_TASK),
        Timer.objects.exclude(due_at=None),
        Subscription.objects.filter(is_open=True),
        Child.objects.exclude(state=Child.State.CLOSED),
        Incident.objects.filter(resolved_at=None, outlives_work=False),
    ]
    assert [row for rows in left for row in rows.filter(run=run_id)] == []
