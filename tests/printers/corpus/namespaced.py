"""Samples of the namespaced built-in resources, other than pods."""

from tests.printers.corpus import SELECTOR, TERMINATING, Sample, ago, conditions, containers

LABELS = {"app": "shop", "tier": "web", "zone": "east", "owner": "pat"}
BALANCERS = {
    "loadBalancer": {"ingress": [{"ip": "127.2.0.2"}, {"hostname": "localhost"}, {"ip": "127.2.0.1"}]}
}


def samples(namespace):
    return [
        *_workloads(),
        *_jobs(),
        *_autoscalers(),
        *_network(),
        *_claims(),
        *_events(namespace),
        *_others(),
    ]


def _template(**spec):
    return {"metadata": {"labels": LABELS}, "spec": {"containers": containers("app", "proxy"), **spec}}


def _workloads():
    replicas = {"replicas": 4, "readyReplicas": 2, "availableReplicas": 1}
    for resource, selector, status in (
        ("apps/v1/deployments", SELECTOR, {**replicas, "updatedReplicas": 3}),
        ("apps/v1/replicasets", SELECTOR, replicas),
        ("apps/v1/statefulsets", SELECTOR, replicas),
        ("v1/replicationcontrollers", LABELS, replicas),
    ):
        spec = {"selector": selector, "template": _template()}
        yield Sample(resource, "rolling", spec={**spec, "replicas": 5}, status=status)
        yield Sample(resource, "idle", spec={**spec, "replicas": 0})
    yield Sample(
        "apps/v1/daemonsets",
        "agent",
        spec={"selector": SELECTOR, "template": _template(nodeSelector={"os": "linux", "disk": "ssd"})},
        status={
            "desiredNumberScheduled": 5,
            "currentNumberScheduled": 4,
            "numberReady": 3,
            "updatedNumberScheduled": 2,
            "numberAvailable": 1,
        },
    )
    yield Sample("apps/v1/daemonsets", "new", spec={"selector": SELECTOR, "template": _template()})
    yield Sample("v1/podtemplates", "web", template=_template())
    for name, api_version, kind in (("apps", "apps/v1", "StatefulSet"), ("core", "v1", "Pod")):
        owner = {"apiVersion": api_version, "kind": kind, "name": "db", "uid": "1", "controller": True}
        yield Sample(
            "apps/v1/controllerrevisions", name, metadata={"ownerReferences": [owner]}, revision=3, data={}
        )
    yield Sample("apps/v1/controllerrevisions", "orphan", revision=0, data={})
    budgets = "policy/v1/poddisruptionbudgets"
    yield Sample(budgets, "most", spec={"minAvailable": "80%"}, status={"disruptionsAllowed": 2})
    yield Sample(budgets, "all", spec={"maxUnavailable": 0})


def _jobs():
    template = _template(restartPolicy="Never")

    def job(name, spec=(), metadata=(), **status):
        return Sample(
            "batch/v1/jobs",
            name,
            metadata=dict(metadata),
            spec={"template": template, **dict(spec)},
            status=status,
        )

    start = ago(hours=5)
    yield job("new")
    yield job("empty", {"completions": 0})
    yield job("running", {"completions": 5}, startTime=start, succeeded=2)
    yield job("queue", {"parallelism": 3}, startTime=start)
    yield job("suspended", {"suspend": True}, conditions=conditions(Suspended=True))
    yield job("resumed", conditions=conditions(Suspended=False))
    yield job("terminating", metadata=TERMINATING)
    yield job("failing", startTime=start, conditions=conditions(FailureTarget=True))
    yield job("failed", startTime=start, conditions=conditions(FailureTarget=True, Failed=True))
    yield job("finishing", startTime=start, succeeded=1, conditions=conditions(SuccessCriteriaMet=True))
    yield job(
        "complete",
        startTime=start,
        completionTime=ago(hours=4, minutes=54, seconds=30),
        succeeded=1,
        conditions=conditions(SuccessCriteriaMet=True, Complete=True),
    )
    spec = {"schedule": "*/5 * * * *", "jobTemplate": {"spec": {"template": template}}}
    yield Sample("batch/v1/cronjobs", "new", spec=spec)
    yield Sample(
        "batch/v1/cronjobs",
        "paused",
        spec={**spec, "suspend": True, "timeZone": "UTC"},
        status={"active": [{"name": "a"}, {"name": "b"}], "lastScheduleTime": ago(minutes=42)},
    )


def _autoscalers():
    def metric(kind, details, target_type, **measure):
        key = kind[0].lower() + kind[1:]
        halved = {name: 40 if name == "averageUtilization" else "500m" for name in measure}
        return (
            {"type": kind, key: {**details, "target": {"type": target_type, **measure}}},
            {"type": kind, key: {**details, "current": halved}},
        )

    named, container = {"metric": {"name": "load"}}, {"name": "cpu", "container": "app"}
    described = {**named, "describedObject": {"apiVersion": "v1", "kind": "Service", "name": "web"}}
    metrics = {
        "cpu": metric("Resource", {"name": "cpu"}, "Utilization", averageUtilization=70),
        "memory": metric("Resource", {"name": "memory"}, "AverageValue", averageValue="1Gi"),
        "container-share": metric("ContainerResource", container, "Utilization", averageUtilization=60),
        "container-average": metric("ContainerResource", container, "AverageValue", averageValue="2"),
        "pods": metric("Pods", named, "AverageValue", averageValue="1k"),
        "object": metric("Object", described, "Value", value="10"),
        "object-average": metric("Object", described, "AverageValue", averageValue="5"),
        "external": metric("External", named, "Value", value="30"),
        "external-average": metric("External", named, "AverageValue", averageValue="3"),
    }
    resource = "autoscaling/v2/horizontalpodautoscalers"
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "maxReplicas": 9,
    }
    yield Sample(resource, "default", spec=spec)
    groups = {name: [pair] for name, pair in metrics.items()} | {"many": list(metrics.values())[::-1]}
    for name, pairs in groups.items():
        wanted, measured = zip(*pairs, strict=True)
        yield Sample(resource, f"{name}-new", spec={**spec, "metrics": wanted})
        status = {"currentReplicas": 3, "desiredReplicas": 3, "currentMetrics": measured}
        yield Sample(resource, name, spec={**spec, "minReplicas": 2, "metrics": wanted}, status=status)


def _network():
    ports = [{"name": "http", "port": 80}, {"name": "dns", "port": 53, "protocol": "UDP"}]
    yield Sample("v1/services", "internal", spec={"ports": ports, "selector": LABELS})
    yield Sample("v1/services", "headless", spec={"clusterIP": "None"})
    yield Sample("v1/services", "on-nodes", spec={"type": "NodePort", "ports": ports})
    yield Sample("v1/services", "alias", spec={"type": "ExternalName", "externalName": "localhost"})
    yield Sample("v1/services", "unbalanced", spec={"type": "LoadBalancer", "ports": ports})
    yield Sample("v1/services", "balanced", spec={"type": "LoadBalancer", "ports": ports}, status=BALANCERS)
    yield Sample("v1/endpoints", "empty")
    slices = "discovery.k8s.io/v1/endpointslices"
    yield Sample(slices, "empty", addressType="IPv4")
    yield Sample(
        slices,
        "many",
        addressType="FQDN",
        ports=[ports[0], {"name": "any"}, {}, ports[1]],
        endpoints=[{"addresses": [f"{name}.localhost", f"{name}2.localhost"]} for name in "abc"],
    )
    ingresses = "networking.k8s.io/v1/ingresses"
    backend = {"defaultBackend": {"service": {"name": "internal", "port": {"number": 80}}}}
    yield Sample(ingresses, "bare", spec=backend)
    yield Sample(
        ingresses, "secure", spec={**backend, "ingressClassName": "edge", "tls": [{}]}, status=BALANCERS
    )
    for hosts in ("a", "abc", "abcde", "0ab0c", "abc0", "0a0bcd"):
        rules = [{} if host == "0" else {"host": f"{host}.localhost"} for host in hosts]
        yield Sample(ingresses, f"hosts-{hosts}", spec={"rules": rules})
    yield Sample("networking.k8s.io/v1/networkpolicies", "all", spec={"podSelector": {}})
    yield Sample("networking.k8s.io/v1/networkpolicies", "some", spec={"podSelector": SELECTOR})


def _claims():
    claims = "v1/persistentvolumeclaims"
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    beta = {"annotations": {"volume.beta.kubernetes.io/storage-class": "old"}}
    yield Sample(claims, "pending", spec=spec, metadata=beta)
    yield Sample(claims, "binding", spec={**spec, "volumeName": "disk", "volumeMode": "Block"})
    yield Sample(claims, "terminating", spec=spec, metadata=TERMINATING)
    yield Sample(
        claims,
        "bound",
        spec={**spec, "volumeName": "disk", "storageClassName": "fast", "volumeAttributesClassName": "gold"},
        status={
            "phase": "Bound",
            "accessModes": ["ReadWriteMany", "ReadWriteOnce"],
            "capacity": {"storage": "1.5Gi"},
        },
    )
    yield Sample("storage.k8s.io/v1/csistoragecapacities", "free", storageClassName="fast", capacity="1Ti")
    devices = "resource.k8s.io/v1/resourceclaims"
    consumers = [{"resource": "pods", "name": "running", "uid": "1"}]
    yield Sample(devices, "pending", spec={})
    yield Sample(devices, "deleted", spec={}, metadata=TERMINATING)
    yield Sample(devices, "allocated", spec={}, status={"allocation": {}})
    yield Sample(
        devices, "in-use", spec={}, status={"allocation": {}, "reservedFor": consumers}, metadata=TERMINATING
    )
    yield Sample("resource.k8s.io/v1/resourceclaimtemplates", "gpu", spec={"spec": {}})


def _events(namespace):
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "namespace": namespace,
        "name": "crashing",
        "uid": "7",
        "resourceVersion": "12",
        "fieldPath": "spec.containers{main-0}",
    }
    yield Sample("v1/events", "bare", involvedObject={"kind": "Pod", "namespace": namespace})
    yield Sample(
        "v1/events",
        "repeated",
        involvedObject=pod,
        type="Warning",
        reason="BackOff",
        count=12,
        message=' Back-off <restarting> "main-0" \N{EM DASH} again\n',
        source={"component": "kubelet", "host": "node-1"},
        reportingComponent="other",
        firstTimestamp=ago(hours=7),
        lastTimestamp=ago(minutes=20),
    )
    yield Sample(
        "v1/events", "once", involvedObject=pod, source={"component": "scheduler"}, firstTimestamp=ago(days=1)
    )
    new = {
        "regarding": pod,
        "type": "Normal",
        "reason": "Pulled",
        "action": "Pull",
        "note": "Pulled the image",
        "reportingController": "samples.test/puller",
        "reportingInstance": "puller-1",
        "eventTime": ago(hours=12, micro=True),
    }
    yield Sample("events.k8s.io/v1/events", "single", **new)
    series = {"count": 5, "lastObservedTime": ago(minutes=30, micro=True)}
    yield Sample("events.k8s.io/v1/events", "series", **new, series=series)


def _others():
    yield Sample("v1/configmaps", "empty")
    yield Sample("v1/configmaps", "mixed", data={"a": "1", "b": ""}, binaryData={"c": "AAE="})
    yield Sample("v1/secrets", "empty")
    yield Sample(
        "v1/secrets", "login", type="kubernetes.io/basic-auth", stringData={"username": "pat", "password": ""}
    )
    yield Sample("v1/serviceaccounts", "plain")
    yield Sample("v1/serviceaccounts", "shop", secrets=[{"name": "login"}])
    yield Sample("coordination.k8s.io/v1/leases", "free")
    yield Sample("coordination.k8s.io/v1/leases", "held", spec={"holderIdentity": "pat"})
    yield Sample("rbac.authorization.k8s.io/v1/roles", "nothing")
    subjects = [
        {
            "kind": kind,
            "name": f"sample-{index}",
            **({"namespace": "shop"} if kind == "ServiceAccount" else {}),
        }
        for index, kind in enumerate(["User", "Group", "ServiceAccount"] * 2)
    ]
    bindings, role = "rbac.authorization.k8s.io/v1/rolebindings", {"kind": "Role", "name": "nothing"}
    yield Sample(bindings, "nobody", roleRef=role)
    yield Sample(bindings, "team", roleRef=role, subjects=subjects)
    hard = {"requests.cpu": "4", "pods": "10", "limits.memory": "8Gi", "limits.cpu": "8"}
    no_pods = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["unused"]}]}
    yield Sample("v1/resourcequotas", "empty")
    yield Sample(
        "v1/resourcequotas",
        "compute",
        spec={"hard": hard, "scopeSelector": no_pods},
        status={"hard": hard, "used": {"requests.cpu": "1500m", "limits.memory": "1Gi"}},
    )
