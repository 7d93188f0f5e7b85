"""Tables of the resources that run pods, and of what those pods are configured with."""

from typing import Any

from kubebraid.kube.durations import age, epoch_seconds, human_duration
from kubebraid.server.printers.columns import (
    AGE,
    NAME,
    NONE,
    NOW,
    UNSET,
    Cell,
    Column,
    column,
    condition,
    count,
    dotted,
    joined,
    labels,
    number,
    reads,
    selector,
    text,
)


def _containers(template: str, *, wide: bool = True) -> list[Column]:
    path = f"{template}.spec.containers"
    return [
        column("Containers", "The containers of each pod.", joined(f"{path}.name"), wide=wide),
        column("Images", "The images of those containers.", joined(f"{path}.image"), wide=wide),
    ]


def _selector(cell: Cell) -> Column:
    return column("Selector", "The labels of the pods that belong to it.", cell, wide=True)


@reads("status.conditions", "metadata.deletionTimestamp")
def _job_status(conditions: Any, deleted: str | None) -> str:
    for state in ("Complete", "Failed", "Terminating", "Suspended", "FailureTarget", "SuccessCriteriaMet"):
        if deleted if state == "Terminating" else condition(conditions, state).get("status") == "True":
            return state
    return "Running"


@reads("status.succeeded", "spec.completions", "spec.parallelism")
def _job_completions(succeeded: int | None, wanted: int | None, parallelism: int | None) -> str:
    if wanted is None and (parallelism or 0) > 1:
        return f"{succeeded or 0}/1 of {parallelism}"
    return f"{succeeded or 0}/{1 if wanted is None else wanted}"


@reads("status.startTime", "status.completionTime", NOW)
def _job_duration(start: str | None, end: str | None, now: float) -> str:
    return human_duration((epoch_seconds(end) if end else now) - epoch_seconds(start)) if start else ""


@reads("spec.suspend")
def _suspended(suspend: bool | None) -> str:
    return UNSET if suspend is None else str(suspend)


@reads("status.lastScheduleTime", NOW)
def _last_schedule(time: str | None, now: float) -> str:
    return age(time, now) if time else NONE


@reads("metadata.ownerReferences")
def _controller(owners: Any) -> str:
    for owner in owners or ():
        if owner.get("controller"):
            return f"{dotted(owner['kind'], owner['apiVersion'].rpartition('/')[0]).lower()}/{owner['name']}"
    return NONE


_TEMPLATE = _containers("spec.template")
_SELECTOR = _selector(selector("spec.selector"))
_READY_OF_WANTED = column(
    "Ready",
    "Ready pods, out of those wanted.",
    Cell(lambda ready, wanted: f"{ready or 0}/{wanted or 0}", "status.readyReplicas", "spec.replicas"),
)
_REPLICAS = [
    column("Desired", "Pods wanted.", number("spec.replicas"), "integer"),
    column("Current", "Pods that exist.", number("status.replicas"), "integer"),
    column("Ready", "Pods that are ready.", number("status.readyReplicas"), "integer"),
]

TABLES: dict[str, list[Column]] = {
    "deployments.apps": [
        NAME,
        _READY_OF_WANTED,
        column("Up-to-date", "Pods of the latest template.", number("status.updatedReplicas")),
        column("Available", "Pods that have been ready long enough.", number("status.availableReplicas")),
        AGE,
        *_TEMPLATE,
        _selector(selector("spec.selector", empty="")),
    ],
    "replicasets.apps": [NAME, *_REPLICAS, AGE, *_TEMPLATE, _SELECTOR],
    "replicationcontrollers": [NAME, *_REPLICAS, AGE, *_TEMPLATE, _selector(labels("spec.selector"))],
    "statefulsets.apps": [NAME, _READY_OF_WANTED, AGE, *_TEMPLATE],
    "daemonsets.apps": [
        NAME,
        column(
            "Desired", "Nodes that should run the pod.", number("status.desiredNumberScheduled"), "integer"
        ),
        column("Current", "Those that do run it.", number("status.currentNumberScheduled"), "integer"),
        column("Ready", "Those where it is ready.", number("status.numberReady"), "integer"),
        column(
            "Up-to-date", "Those with the latest pod.", number("status.updatedNumberScheduled"), "integer"
        ),
        column("Available", "Those where it is available.", number("status.numberAvailable"), "integer"),
        column("Node Selector", "The labels a node must have.", labels("spec.template.spec.nodeSelector")),
        AGE,
        *_TEMPLATE,
        _SELECTOR,
    ],
    "controllerrevisions.apps": [
        NAME,
        column("Controller", "The object that this is a revision of.", _controller),
        column("Revision", "Its place in that object's history.", number("revision")),
        AGE,
    ],
    "jobs.batch": [
        NAME,
        column("Status", "How far the job has come.", _job_status),
        column("Completions", "Pods that succeeded, out of those needed.", _job_completions),
        column("Duration", "How long the job ran, or has been running.", _job_duration),
        AGE,
        *_TEMPLATE,
        _SELECTOR,
    ],
    "cronjobs.batch": [
        NAME,
        column("Schedule", "When jobs start, as in a crontab.", text("spec.schedule")),
        column("Timezone", "The schedule's time zone.", text("spec.timeZone", NONE)),
        column("Suspend", "Whether new jobs are held back.", _suspended, "boolean"),
        column("Active", "Jobs that are running.", count("status.active"), "integer"),
        column("Last Schedule", "Time since a job last started.", _last_schedule),
        AGE,
        *_containers("spec.jobTemplate.spec.template"),
        _selector(selector("spec.jobTemplate.spec.selector")),
    ],
    "podtemplates": [
        NAME,
        *_containers("template", wide=False),
        column("Pod Labels", "The labels of each pod.", labels("template.metadata.labels")),
    ],
    "poddisruptionbudgets.policy": [
        NAME,
        column("Min Available", "Pods that must stay up.", text("spec.minAvailable", "N/A")),
        column("Max Unavailable", "Pods that may be down.", text("spec.maxUnavailable", "N/A")),
        column(
            "Allowed Disruptions", "Pods that may go now.", number("status.disruptionsAllowed"), "integer"
        ),
        AGE,
    ],
    "configmaps": [NAME, column("Data", "How many keys it holds.", count("data", "binaryData")), AGE],
    "secrets": [
        NAME,
        column("Type", "What the secret is for.", text("type")),
        column("Data", "How many keys it holds.", count("data")),
        AGE,
    ],
}
