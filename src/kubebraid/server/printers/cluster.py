"""Tables of what a cluster's administrators look after: nodes, access, quotas and the API itself."""

from typing import Any

from kubebraid.kube.durations import human_duration
from kubebraid.server.printers.columns import (
    AGE,
    NAME,
    NONE,
    UNKNOWN,
    UNSET,
    Cell,
    Column,
    column,
    condition,
    count,
    flag,
    number,
    reads,
    slashed,
    text,
)

_ROLE_PREFIX = "node-role.kubernetes.io/"


@reads("status.conditions", "spec.unschedulable")
def _node_status(conditions: Any, cordoned: bool | None) -> str:
    ready = condition(conditions, "Ready")
    status = "Unknown" if not ready else "Ready" if ready.get("status") == "True" else "NotReady"
    return f"{status},SchedulingDisabled" if cordoned else status


@reads("metadata.labels")
def _node_roles(labels: dict[str, str] | None) -> str:
    labels = labels or {}
    roles = {key.removeprefix(_ROLE_PREFIX) for key in labels if key.startswith(_ROLE_PREFIX)}
    return ",".join(sorted((roles | {labels.get("kubernetes.io/role", "")}) - {""})) or NONE


def _node_address(kind: str) -> Cell:
    return Cell(lambda addresses: condition(addresses, kind).get("address", NONE), "status.addresses")


def _node_info(key: str) -> Cell:
    return Cell(lambda value: value or UNKNOWN, f"status.nodeInfo.{key}")


def _quota(*, limits: bool) -> Cell:
    @reads("status.hard", "status.used")
    def usage(hard: Any, used: Any) -> str:
        names = [name for name in sorted(hard or ()) if name.startswith("limits.") == limits]
        return ", ".join([f"{name}: {(used or {}).get(name, 0)}/{hard[name]}" for name in names])

    return usage


def _subjects(kind: str, spelling: str = "{name}") -> Cell:
    @reads("subjects")
    def names(subjects: Any) -> str:
        return ", ".join([spelling.format_map(each) for each in subjects or () if each["kind"] == kind])

    return names


@reads("spec.expirationSeconds")
def _requested_duration(seconds: int | None) -> str:
    return NONE if seconds is None else human_duration(seconds)


@reads("status.conditions.type", "status.certificate")
def _signing_state(conditions: list[str] | None, certificate: str | None) -> str:
    conditions = conditions or []
    verdict = "Denied" if "Denied" in conditions else "Approved" if "Approved" in conditions else "Pending"
    return verdict + (",Failed" if "Failed" in conditions else "") + (",Issued" if certificate else "")


@reads("spec.service")
def _backing_service(service: Any) -> str:
    return f"{service['namespace']}/{service['name']}" if service else "Local"


@reads("status.conditions")
def _availability(conditions: Any) -> str:
    available = condition(conditions, "Available")
    status: str = available.get("status", "Unknown")
    return f"{status} ({available['reason']})" if status != "True" and available.get("reason") else status


@reads("spec.paramKind")
def _parameter_kind(kind: Any) -> str:
    return f"{kind['apiVersion']}/{kind['kind']}" if kind else UNSET


@reads("spec.paramRef")
def _parameter(reference: Any) -> str:
    if reference and reference.get("name"):
        return f"{reference.get('namespace') or '*'}/{reference['name']}"
    return (
        _selector_as_go_prints_it(reference["selector"]) if reference and "selector" in reference else UNSET
    )


def _selector_as_go_prints_it(selector: Any) -> str:
    pairs = "".join([f"{key}: {value}," for key, value in sorted(selector.get("matchLabels", {}).items())])
    terms = "".join(
        f"LabelSelectorRequirement{{Key:{term['key']},Operator:{term['operator']},"
        f"Values:[{' '.join(term.get('values', ()))}],}},"
        for term in selector.get("matchExpressions", ())
    )
    return (
        f"&LabelSelector{{MatchLabels:map[string]string{{{pairs}}},"
        f"MatchExpressions:[]LabelSelectorRequirement{{{terms}}},}}"
    )


@reads("status.conditions")
def _dangling(conditions: Any) -> Any:
    return condition(conditions, "Dangling").get("status", "?")


def _limit(path: str) -> Cell:
    return Cell(lambda value: NONE if value is None else int(value), f"spec.limited.{path}")


_BINDING = [
    NAME,
    column("Role", "The role that it grants.", slashed("roleRef.kind", "roleRef.name")),
    AGE,
    column("Users", "The users that get it.", _subjects("User"), wide=True),
    column("Groups", "The groups that get it.", _subjects("Group"), wide=True),
    column(
        "ServiceAccounts",
        "The accounts that get it.",
        _subjects("ServiceAccount", "{namespace}/{name}"),
        wide=True,
    ),
]
_WEBHOOKS = [NAME, column("Webhooks", "How many webhooks it has.", count("webhooks"), "integer"), AGE]
_SIGNER = column("SignerName", "The signer that it concerns.", text("spec.signerName", NONE))

TABLES: dict[str, list[Column]] = {
    "nodes": [
        NAME,
        column("Status", "Whether it is ready, and takes new pods.", _node_status),
        column("Roles", "The roles that its labels give it.", _node_roles),
        AGE,
        column("Version", "The version of its kubelet.", text("status.nodeInfo.kubeletVersion")),
        column("Internal-IP", "Its first address in the cluster.", _node_address("InternalIP"), wide=True),
        column("External-IP", "Its first address outside.", _node_address("ExternalIP"), wide=True),
        column("OS-Image", "Its operating system.", _node_info("osImage"), wide=True),
        column("Kernel-Version", "The version of its kernel.", _node_info("kernelVersion"), wide=True),
        column(
            "Container-Runtime", "What runs containers.", _node_info("containerRuntimeVersion"), wide=True
        ),
    ],
    "namespaces": [NAME, column("Status", "Active or Terminating.", text("status.phase")), AGE],
    "resourcequotas": [
        NAME,
        column("Request", "Requests and counts, used out of allowed.", _quota(limits=False)),
        column("Limit", "Limits, used out of allowed.", _quota(limits=True)),
        AGE,
    ],
    "priorityclasses.scheduling.k8s.io": [
        NAME,
        column("Value", "The priority of its pods.", number("value"), "integer"),
        column("Global-Default", "Whether pods get it unasked.", flag("globalDefault"), "boolean"),
        AGE,
        column("PreemptionPolicy", "Whether its pods push others out.", text("preemptionPolicy")),
    ],
    "runtimeclasses.node.k8s.io": [NAME, column("Handler", "What runs its pods.", text("handler")), AGE],
    "leases.coordination.k8s.io": [NAME, column("Holder", "Who holds it.", text("spec.holderIdentity")), AGE],
    "serviceaccounts": [NAME, column("Secrets", "How many secrets it lists.", count("secrets")), AGE],
    "rolebindings.rbac.authorization.k8s.io": _BINDING,
    "clusterrolebindings.rbac.authorization.k8s.io": _BINDING,
    "certificatesigningrequests.certificates.k8s.io": [
        NAME,
        AGE,
        _SIGNER,
        column("Requestor", "Who asked for the certificate.", text("spec.username")),
        column("RequestedDuration", "How long it should be valid.", _requested_duration),
        column("Condition", "What became of the request.", _signing_state),
    ],
    "clustertrustbundles.certificates.k8s.io": [NAME, _SIGNER],
    "apiservices.apiregistration.k8s.io": [
        NAME,
        column("Service", "The service that serves this API.", _backing_service),
        column("Available", "Whether it answers.", _availability),
        AGE,
    ],
    "mutatingwebhookconfigurations.admissionregistration.k8s.io": _WEBHOOKS,
    "validatingwebhookconfigurations.admissionregistration.k8s.io": _WEBHOOKS,
    "validatingadmissionpolicies.admissionregistration.k8s.io": [
        NAME,
        column("Validations", "How many rules it has.", count("spec.validations"), "integer"),
        column("ParamKind", "The kind of its parameters.", _parameter_kind),
        AGE,
    ],
    "validatingadmissionpolicybindings.admissionregistration.k8s.io": [
        NAME,
        column("PolicyName", "The policy that it applies.", text("spec.policyName")),
        column("ParamRef", "The parameters that it gives the policy.", _parameter),
        AGE,
    ],
    "flowschemas.flowcontrol.apiserver.k8s.io": [
        NAME,
        column("PriorityLevel", "The level of its requests.", text("spec.priorityLevelConfiguration.name")),
        column("MatchingPrecedence", "The lowest that matches wins.", number("spec.matchingPrecedence")),
        column("DistinguisherMethod", "What tells flows apart.", text("spec.distinguisherMethod.type", NONE)),
        AGE,
        column("MissingPL", "Whether its priority level is missing.", _dangling),
    ],
    "prioritylevelconfigurations.flowcontrol.apiserver.k8s.io": [
        NAME,
        column("Type", "Limited or Exempt.", text("spec.type")),
        column("NominalConcurrencyShares", "Its share of the server.", _limit("nominalConcurrencyShares")),
        column("Queues", "How many queues it has.", _limit("limitResponse.queuing.queues")),
        column("HandSize", "How many of them a flow may use.", _limit("limitResponse.queuing.handSize")),
        column("QueueLengthLimit", "What a queue holds.", _limit("limitResponse.queuing.queueLengthLimit")),
        AGE,
    ],
}
