"""Pods at every stage of their lives."""

from tests.printers.corpus import TERMINATING, Sample, ago, conditions, containers


def state(ready=False, restarts=0, restarted=None, started=None, **current):
    last = {"terminated": {"exitCode": 1, "finishedAt": restarted}} if restarted else {}
    return {"state": current, "lastState": last, "ready": ready, "restartCount": restarts, "started": started}


def running(ready=True, **more):
    return state(running={}, ready=ready, started=True, **more)


def waiting(reason, **more):
    return state(waiting={"reason": reason}, **more)


def ended(code, reason="", signal=0, **more):
    return state(terminated={"exitCode": code, "reason": reason, "signal": signal}, **more)


def statuses(prefix, states):
    return [{"name": f"{prefix}-{index}", **each} for index, each in enumerate(states)]


def pod(name, phase, *states, init=(), sidecars=(), spec=(), metadata=(), **status):
    """`sidecars` are the indices of the init containers that keep running."""
    init_containers = containers(*(f"init-{index}" for index in range(len(init))))
    for index in sidecars:
        init_containers[index]["restartPolicy"] = "Always"
    return Sample(
        "v1/pods",
        name,
        metadata=dict(metadata),
        spec={
            "initContainers": init_containers,
            "containers": containers(*(f"main-{index}" for index in range(len(states) or 1))),
            **dict(spec),
        },
        status={
            "phase": phase,
            "initContainerStatuses": statuses("init", init),
            "containerStatuses": statuses("main", states),
            **status,
        },
    )


def samples():
    done, held = ended(0, "Completed"), waiting("PodInitializing")
    initialized, ready = conditions(Initialized=True), conditions(Initialized=True, Ready=True)
    gates = [{"conditionType": f"samples.test/{name}"} for name in ("open", "shut", "missing")]
    return [
        pod("pending", "Pending"),
        pod("gated", "Pending", spec={"schedulingGates": [{"name": "quota"}]}),
        pod("nominated", "Pending", nominatedNodeName="node-2", spec={"schedulerName": "batch"}),
        pod("creating", "Pending", waiting("ContainerCreating"), spec={"nodeName": "node-2"}),
        pod("bad-image", "Pending", running(), waiting("ImagePullBackOff"), waiting("ErrImagePull")),
        pod(
            "running",
            "Running",
            running(),
            running(),
            spec={"nodeName": "node-1", "serviceAccountName": "shop"},
            conditions=ready,
            podIP="127.1.0.1",
            podIPs=[{"ip": "127.1.0.1"}, {"ip": "::1"}],
        ),
        pod("host-network", "Running", running(), spec={"hostNetwork": True}, podIP="127.0.0.1"),
        pod("half-ready", "Running", running(), running(ready=False)),
        pod(
            "restarted",
            "Running",
            running(restarts=2, restarted=ago(days=3, hours=5)),
            running(restarts=1, restarted=ago(hours=30)),
        ),
        pod("restarted-untimed", "Running", running(restarts=4)),
        pod("crashing", "Running", waiting("CrashLoopBackOff", restarts=17, restarted=ago(minutes=4))),
        pod("out-of-memory", "Running", ended(137, "OOMKilled")),
        pod("signalled", "Running", ended(137, signal=9)),
        pod("exited", "Running", ended(3)),
        pod("succeeded", "Succeeded", done, spec={"restartPolicy": "Never"}),
        pod("failed", "Failed", ended(1, "Error"), spec={"restartPolicy": "Never"}),
        pod("second-failed", "Failed", done, ended(1, "Error"), spec={"restartPolicy": "OnFailure"}),
        pod("first-done", "Running", done, running(), conditions=ready),
        pod("first-done-unready", "Running", done, running()),
        pod("evicted", "Failed", reason="Evicted"),
        pod("init-running", "Pending", held, init=[done, running(), held]),
        pod("init-waiting", "Pending", held, init=[held]),
        pod("init-failed", "Pending", held, init=[ended(1, "Error")]),
        pod("init-signalled", "Pending", held, init=[ended(143, signal=15)]),
        pod(
            "init-crashing",
            "Pending",
            held,
            init=[waiting("CrashLoopBackOff", restarts=3, restarted=ago(hours=4))],
        ),
        pod(
            "init-done",
            "Running",
            running(),
            init=[ended(0, restarts=5, restarted=ago(hours=9))],
            conditions=ready,
        ),
        pod("sidecar-starting", "Pending", held, init=[state(running={}), held], sidecars=[0]),
        pod(
            "sidecar",
            "Running",
            running(restarts=1, restarted=ago(days=20)),
            init=[done, running(restarts=2, restarted=ago(days=10))],
            sidecars=[1],
            conditions=ready,
        ),
        pod(
            "sidecar-crashing",
            "Running",
            running(),
            init=[waiting("CrashLoopBackOff", restarts=6)],
            sidecars=[0],
            conditions=initialized,
        ),
        pod(
            "readiness-gates",
            "Running",
            running(),
            spec={"readinessGates": gates},
            conditions=conditions(**{"samples.test/open": True, "samples.test/shut": False}),
        ),
        pod("terminating", "Running", running(), metadata=TERMINATING),
        pod("terminating-done", "Succeeded", done, metadata=TERMINATING),
        pod("node-lost", "Running", running(), metadata=TERMINATING, reason="NodeLost"),
    ]
