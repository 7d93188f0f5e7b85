"""Samples of the cluster-scoped built-in resources."""

import base64

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.printers.corpus import SELECTOR, TERMINATING, Sample, conditions


def samples(prefix):
    everything = [*_nodes(), *_storage(prefix), *_signing_requests(), *_admission(), *_others()]
    for sample in everything:
        sample.name = f"{prefix}-{sample.name}"
    return everything


def _nodes():
    roles = {
        "node-role.kubernetes.io/worker": "",
        "node-role.kubernetes.io/control-plane": "",
        "kubernetes.io/role": "edge",
    }
    addresses = [
        {"type": "Hostname", "address": "localhost"},
        {"type": "InternalIP", "address": "127.3.0.1"},
        {"type": "InternalIP", "address": "127.3.0.2"},
        {"type": "ExternalIP", "address": "127.4.0.1"},
    ]
    info = {
        "kubeletVersion": "v1.34.1",
        "osImage": "Debian GNU/Linux 13",
        "kernelVersion": "6.12.0",
        "containerRuntimeVersion": "containerd://2.1.0",
        "architecture": "arm64",
    }
    status = {
        "conditions": conditions(DiskPressure=False, Ready=True),
        "addresses": addresses,
        "nodeInfo": info,
    }
    yield Sample("v1/nodes", "ready", metadata={"labels": roles}, status=status)
    yield Sample("v1/nodes", "new")
    yield Sample("v1/nodes", "lost", status={"conditions": conditions(Ready="Unknown")})
    yield Sample("v1/nodes", "cordoned", spec={"unschedulable": True}, status=status)


def _storage(prefix):
    volumes = "v1/persistentvolumes"
    spec = {
        "capacity": {"storage": "10Gi"},
        "accessModes": ["ReadWriteOncePod"],
        "csi": {"driver": "disks.samples.test", "volumeHandle": "1"},
    }
    bound = {
        **spec,
        "accessModes": ["ReadOnlyMany", "ReadWriteOnce"],
        "claimRef": {"namespace": prefix, "name": "bound"},
        "storageClassName": "fast",
        "volumeAttributesClassName": "gold",
        "volumeMode": "Block",
    }
    yield Sample(volumes, "bound", spec=bound, status={"phase": "Bound"})
    yield Sample(volumes, "failed", spec=spec, status={"phase": "Failed", "reason": "RecycleFailed"})
    yield Sample(volumes, "terminating", spec=spec, metadata=TERMINATING)
    yield Sample("storage.k8s.io/v1/storageclasses", "plain", provisioner="samples.test/disks")
    yield Sample(
        "storage.k8s.io/v1/storageclasses",
        "fast",
        provisioner="samples.test/disks",
        reclaimPolicy="Retain",
        volumeBindingMode="WaitForFirstConsumer",
        allowVolumeExpansion=True,
    )
    yield Sample(
        "storage.k8s.io/v1/volumeattributesclasses", "gold", driverName="disks", parameters={"iops": "9"}
    )
    attachment = {"attacher": "disks", "nodeName": "node-1", "source": {"persistentVolumeName": "disk"}}
    yield Sample("storage.k8s.io/v1/volumeattachments", "wanted", spec=attachment)
    yield Sample(
        "storage.k8s.io/v1/volumeattachments", "attached", spec=attachment, status={"attached": True}
    )
    yield Sample("storage.k8s.io/v1/csinodes", "new", spec={})
    yield Sample("storage.k8s.io/v1/csinodes", "ready", spec={"drivers": [{"name": "disks", "nodeID": "1"}]})
    yield Sample("storage.k8s.io/v1/csidrivers", "plain", spec={})
    yield Sample(
        "storage.k8s.io/v1/csidrivers",
        "full",
        spec={
            "attachRequired": False,
            "podInfoOnMount": True,
            "storageCapacity": True,
            "requiresRepublish": True,
            "tokenRequests": [{"audience": "vault"}, {"audience": ""}],
            "volumeLifecycleModes": ["Persistent", "Ephemeral"],
        },
    )
    yield Sample("resource.k8s.io/v1/deviceclasses", "gpu", spec={})
    devices = {"driver": "gpus.samples.test", "pool": {"name": "rack", "resourceSliceCount": 1}}
    yield Sample("resource.k8s.io/v1/resourceslices", "local", spec={**devices, "nodeName": "node-1"})
    yield Sample("resource.k8s.io/v1/resourceslices", "shared", spec={**devices, "allNodes": True})


def _signing_requests():
    builder = x509.CertificateSigningRequestBuilder(x509.Name.from_rfc4514_string("CN=pat"))
    request = builder.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256())
    pem = base64.b64encode(request.public_bytes(serialization.Encoding.PEM)).decode()
    spec = {"request": pem, "signerName": "samples.test/clients", "usages": ["client auth"]}
    resource = "certificates.k8s.io/v1/certificatesigningrequests"
    yield Sample(
        resource, "pending", spec={**spec, "signerName": "samples.test/other", "expirationSeconds": 5400}
    )
    yield Sample(resource, "approved", spec=spec, approval=conditions(Approved=True))
    yield Sample(resource, "denied", spec=spec, approval=conditions(Denied=True))
    yield Sample(resource, "failed", spec=spec, approval=conditions(Approved=True, Failed=True))


def _admission():
    """Webhooks without rules, and policies for a resource that does not exist."""
    group = "admissionregistration.k8s.io/v1"
    webhook = {
        "name": "hook.samples.test",
        "clientConfig": {"url": "https://127.0.0.1:1"},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    for kind in ("mutating", "validating"):
        yield Sample(f"{group}/{kind}webhookconfigurations", "none")
        yield Sample(f"{group}/{kind}webhookconfigurations", "one", webhooks=[webhook])
    rule = {
        "apiGroups": ["absent.test"],
        "apiVersions": ["v1"],
        "resources": ["none"],
        "operations": ["CREATE"],
    }
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "true"}]}
    parameters = {"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}}
    yield Sample(f"{group}/validatingadmissionpolicies", "plain", spec=policy)
    yield Sample(f"{group}/validatingadmissionpolicies", "tunable", spec={**policy, **parameters})
    for name, reference in {
        "plain": None,
        "named": {"name": "limits"},
        "placed": {"name": "limits", "namespace": "shop"},
        "selected": {"selector": SELECTOR},
    }.items():
        spec = {"policyName": "absent", "validationActions": ["Audit"]}
        spec["paramRef"] = reference and {**reference, "parameterNotFoundAction": "Allow"}
        yield Sample(f"{group}/validatingadmissionpolicybindings", name, spec=spec)


def _others():
    yield Sample("v1/namespaces", "active")
    yield Sample("v1/namespaces", "terminating", metadata=TERMINATING)
    yield Sample("scheduling.k8s.io/v1/priorityclasses", "zero")
    yield Sample("scheduling.k8s.io/v1/priorityclasses", "polite", value=1000, preemptionPolicy="Never")
    yield Sample("node.k8s.io/v1/runtimeclasses", "sandbox", handler="runsc")
    yield Sample(
        "rbac.authorization.k8s.io/v1/clusterrolebindings",
        "team",
        roleRef={"kind": "ClusterRole", "name": "absent"},
        subjects=[{"kind": "Group", "name": "sample"}],
    )
    for name, parameters in {
        "plain": None,
        "core": {"kind": "ConfigMap", "name": "edge"},
        "custom": {"apiGroup": "samples.test", "kind": "Settings", "name": "edge"},
    }.items():
        spec = {"controller": "samples.test/edge", "parameters": parameters}
        yield Sample("networking.k8s.io/v1/ingressclasses", name, spec=spec)
