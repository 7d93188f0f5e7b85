"""Tables of services, and of how traffic reaches them."""

from typing import Any

from kubebraid.server.printers.columns import (
    AGE,
    NAME,
    NONE,
    UNKNOWN,
    UNSET,
    Cell,
    Column,
    abridged,
    column,
    dotted,
    joined,
    labels,
    reads,
    selector,
    text,
)

_HOSTS_SHOWN = 3


def _balancers(ingresses: Any) -> list[str]:
    return sorted({entry.get("ip") or entry.get("hostname") for entry in ingresses or ()} - {None, ""})


@reads("spec.type", "spec.externalIPs", "spec.externalName", "status.loadBalancer.ingress")
def _external_address(kind: str | None, addresses: list[str] | None, name: str | None, ingresses: Any) -> str:
    match kind:
        case "ClusterIP" | "NodePort":
            return ",".join(addresses or ()) or NONE
        case "LoadBalancer":
            return ",".join(_balancers(ingresses) + (addresses or [])) or "<pending>"
        case "ExternalName":
            return name or ""
    return UNKNOWN


@reads("spec.ports")
def _service_ports(ports: Any) -> str:
    def spelled(port: Any) -> str:
        on_node = f":{port['nodePort']}" if port.get("nodePort") else ""
        return f"{port['port']}{on_node}/{port['protocol']}"

    return ",".join(map(spelled, ports or ())) or NONE


@reads("subsets.addresses.ip", "subsets.ports.port")
def _endpoints(addresses: Any, ports: Any) -> str:
    if not addresses:
        return NONE
    targets = [
        ip if port is None else f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}"
        for subset_ips, subset_ports in zip(addresses, ports, strict=True)
        for port in subset_ports or [None]
        for ip in subset_ips or ()
    ]
    return abridged(targets)


@reads("ports")
def _slice_ports(ports: Any) -> str:
    return abridged([str(port.get("port", port.get("name", "*"))) for port in ports or ()]) or UNSET


@reads("endpoints.addresses")
def _slice_addresses(endpoints: Any) -> str:
    return abridged([address for addresses in endpoints or () for address in addresses]) or UNSET


@reads("spec.rules.host")
def _hosts(rules: list[str | None] | None) -> str:
    named = [(index, host) for index, host in enumerate(rules or ()) if host][:_HOSTS_SHOWN]
    shown = ",".join([host for _, host in named])
    if rules and len(named) == _HOSTS_SHOWN and named[-1][0] < len(rules) - 1:
        return f"{shown} + {len(rules) - _HOSTS_SHOWN} more..."  # rules without a host count too
    return shown or "*"


@reads("status.loadBalancer.ingress")
def _ingress_address(ingresses: Any) -> str:
    return ",".join(_balancers(ingresses))


@reads("spec.parameters")
def _class_parameters(reference: Any) -> str:
    return (
        f"{dotted(reference['kind'], reference.get('apiGroup'))}/{reference['name']}" if reference else NONE
    )


@reads("spec.parentRef")
def _parent(reference: Any) -> str:
    if not reference:
        return NONE
    resource = dotted(reference["resource"], reference.get("group")).lower()
    return "/".join(filter(None, (resource, reference.get("namespace"), reference["name"])))


TABLES: dict[str, list[Column]] = {
    "services": [
        NAME,
        column("Type", "How the service is exposed.", text("spec.type")),
        column("Cluster-IP", "Its address inside the cluster.", text("spec.clusterIP", NONE)),
        column("External-IP", "Its addresses outside the cluster.", _external_address),
        column("Port(s)", "Its ports, each with its node port and protocol.", _service_ports),
        AGE,
        column("Selector", "The labels of the pods behind it.", labels("spec.selector"), wide=True),
    ],
    "endpoints": [NAME, column("Endpoints", "The addresses that are ready.", _endpoints), AGE],
    "endpointslices.discovery.k8s.io": [
        NAME,
        column("AddressType", "The family of its addresses.", text("addressType")),
        column("Ports", "The ports of every endpoint.", _slice_ports),
        column("Endpoints", "The endpoints' addresses.", _slice_addresses),
        AGE,
    ],
    "ingresses.networking.k8s.io": [
        NAME,
        column("Class", "The class that implements it.", text("spec.ingressClassName", NONE)),
        column("Hosts", "The host names that it answers to.", _hosts),
        column("Address", "Where its load balancers listen.", _ingress_address),
        column("Ports", "The ports that it opens.", Cell(lambda tls: "80, 443" if tls else "80", "spec.tls")),
        AGE,
    ],
    "ingressclasses.networking.k8s.io": [
        NAME,
        column("Controller", "The controller of its ingresses.", text("spec.controller")),
        column("Parameters", "The object that configures the controller.", _class_parameters),
        AGE,
    ],
    "networkpolicies.networking.k8s.io": [
        NAME,
        column("Pod-Selector", "The labels of the pods that it governs.", selector("spec.podSelector")),
        AGE,
    ],
    "servicecidrs.networking.k8s.io": [
        NAME,
        column("CIDRs", "The ranges that services get addresses from.", joined("spec.cidrs")),
        AGE,
    ],
    "ipaddresses.networking.k8s.io": [NAME, column("ParentRef", "What holds the address.", _parent)],
}
