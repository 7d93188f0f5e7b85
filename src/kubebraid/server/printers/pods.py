"""The table of pods. It is the one most asked for, so it has typed structs instead of declared columns."""

from typing import Any

import msgspec

from kubebraid.kube.durations import age
from kubebraid.kube.fields import UNREADABLE
from kubebraid.server.printers.columns import AGE, NAME, NONE, UNKNOWN, ColumnPrinter, Heading, Printer, Row

_HEADINGS = (
    NAME.heading,
    Heading("Ready", "Ready containers, out of those that keep running."),
    Heading("Status", "The pod's phase, or what its containers are held up by."),
    Heading("Restarts", "How often containers restarted, and when last."),
    AGE.heading,
    Heading("IP", "The pod's first address.", priority=1),
    Heading("Node", "The node that the pod is bound to.", priority=1),
    Heading("Nominated Node", "The node that is being cleared for the pod.", priority=1),
    Heading("Readiness Gates", "Readiness gates passed, out of all.", priority=1),
)

# By final phase. kubectl tells finished pods by this condition.
_ROW_CONDITIONS = {
    phase: [{"type": "Completed", "status": "True", "reason": phase, "message": message}]
    for phase, message in (
        ("Succeeded", "The pod has completed successfully."),
        ("Failed", "The pod failed."),
    )
}


class _Part(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    pass


class _Waiting(_Part, frozen=True):
    reason: str = ""


class _Terminated(_Part, frozen=True):
    reason: str = ""
    exit_code: int = 0
    signal: int = 0
    finished_at: str | None = None

    @property
    def cause(self) -> str:
        return self.reason or (f"Signal:{self.signal}" if self.signal else f"ExitCode:{self.exit_code}")


class _State(_Part, frozen=True):
    waiting: _Waiting | None = None
    running: _Part | None = None
    terminated: _Terminated | None = None


class _ContainerStatus(_Part, frozen=True):
    state: _State = _State()
    last_state: _State = _State()
    ready: bool = False
    restart_count: int = 0


class _InitContainerStatus(_ContainerStatus, frozen=True):
    name: str = ""
    started: bool | None = None


class _Condition(_Part, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""


class _Status(_Part, frozen=True):
    phase: str = ""
    conditions: tuple[_Condition, ...] = ()
    reason: str = ""
    nominated_node_name: str = ""
    pod_ip: str = msgspec.field(default="", name="podIP")
    init_container_statuses: tuple[_InitContainerStatus, ...] = ()
    container_statuses: tuple[_ContainerStatus, ...] = ()

    def holds(self, kind: str) -> bool:
        return next((each.status == "True" for each in self.conditions if each.type == kind), False)


class _InitContainer(_Part, frozen=True):
    name: str = ""
    restart_policy: str = ""


class _Gate(_Part, frozen=True):
    condition_type: str = ""


class _Spec(_Part, frozen=True):
    init_containers: tuple[_InitContainer, ...] = ()
    containers: tuple[msgspec.Raw, ...] = ()
    node_name: str = ""
    readiness_gates: tuple[_Gate, ...] = ()


class _Metadata(_Part, frozen=True):
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None


class _Pod(_Part, frozen=True):
    metadata: _Metadata = _Metadata()
    spec: _Spec = _Spec()
    status: _Status = _Status()


_decode = msgspec.json.Decoder(_Pod).decode
_AGE_ONLY = ColumnPrinter([AGE])


class PodPrinter(Printer):
    """A pod that does not have the types of a pod shows only its name and age."""

    def __init__(self) -> None:
        self.columns = [heading._asdict() for heading in _HEADINGS]

    def row(self, document: bytes, name: str, now: float) -> Row:
        try:
            pod = _decode(document)
        except UNREADABLE:
            return [name, *[UNKNOWN] * 3, *_AGE_ONLY.row(document, name, now)[0], *[UNKNOWN] * 4], None
        spec, status, gates = pod.spec, pod.status, pod.spec.readiness_gates
        cells: list[Any] = [
            name,
            *_progress(pod, now),
            age(pod.metadata.creation_timestamp, now),
            status.pod_ip or NONE,
            spec.node_name or NONE,
            status.nominated_node_name or NONE,
            f"{sum(status.holds(gate.condition_type) for gate in gates)}/{len(gates)}" if gates else NONE,
        ]
        return cells, _ROW_CONDITIONS.get(status.phase)


def _progress(pod: _Pod, now: float) -> tuple[str, str, str]:
    """The cells Ready, Status and Restarts."""
    spec, status = pod.spec, pod.status
    ready, total, summary, initializing = 0, len(spec.containers), "", False
    counted: tuple[_ContainerStatus, ...] = ()  # the containers whose restarts are shown

    if spec.init_containers:
        sidecars = {each.name for each in spec.init_containers if each.restart_policy == "Always"}
        total += len(sidecars)
        ready, summary, reached = _initialization(pod, sidecars)
        initializing = bool(summary) and not status.holds("Initialized")
        counted = tuple(each for each in reached if initializing or each.name in sidecars)

    running = 0
    if not initializing:
        counted += status.container_statuses
        running, trouble = _containers(status)
        summary = trouble or summary
    summary = summary or _pod_summary(status)
    if summary == "Completed" and running:  # one container has finished, but not the pod
        summary = "Running" if status.holds("Ready") else "NotReady"

    if pod.metadata.deletion_timestamp:
        if status.reason == "NodeLost":
            summary = "Unknown"
        elif status.phase not in _ROW_CONDITIONS:
            summary = "Terminating"
    return f"{ready + running}/{total}", summary, _restarts(counted, now)


def _pod_summary(status: _Status) -> str:
    for condition in status.conditions:
        if condition.reason == "SchedulingGated" and condition.type == "PodScheduled":
            return condition.reason
    return status.reason or status.phase


def _initialization(pod: _Pod, sidecars: set[str]) -> tuple[int, str, tuple[_InitContainerStatus, ...]]:
    """How many sidecars are ready, what holds the pod up if anything, and the init containers so far."""
    statuses, ready = pod.status.init_container_statuses, 0
    for index, container in enumerate(statuses):
        waiting, terminated = container.state.waiting, container.state.terminated
        if terminated and terminated.exit_code == 0:
            continue
        if container.started and container.name in sidecars:
            ready += container.ready
            continue
        if terminated:
            obstacle = terminated.cause
        elif waiting and waiting.reason not in ("", "PodInitializing"):
            obstacle = waiting.reason
        else:
            obstacle = f"{index}/{len(pod.spec.init_containers)}"
        return ready, f"Init:{obstacle}", statuses[: index + 1]
    return ready, "", statuses


def _containers(status: _Status) -> tuple[int, str]:
    """How many containers are ready, and why the first that is not running is not."""
    ready, trouble = 0, ""
    for container in status.container_statuses:
        state = container.state
        if state.waiting and state.waiting.reason:
            trouble = trouble or state.waiting.reason
        elif state.terminated:
            trouble = trouble or state.terminated.cause
        elif container.ready and state.running:
            ready += 1
    return ready, trouble


def _restarts(containers: tuple[_ContainerStatus, ...], now: float) -> str:
    restarts, latest = 0, ""
    for container in containers:
        restarts += container.restart_count
        if ended := container.last_state.terminated:
            latest = max(latest, ended.finished_at or "")  # API servers write UTC, so times sort as text
    return f"{restarts} ({age(latest, now)} ago)" if restarts and latest else str(restarts)
