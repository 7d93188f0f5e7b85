"""Tables of volumes, devices and their drivers."""

from typing import Any

from kubebraid.server.printers.columns import (
    AGE,
    NAME,
    NONE,
    OBJECT_NAME,
    UNSET,
    Cell,
    Column,
    column,
    count,
    flag,
    joined,
    reads,
    text,
)

_DEFAULT_CLASS_ANNOTATIONS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)
_ACCESS_MODES = {
    "ReadWriteOnce": "RWO",
    "ReadOnlyMany": "ROX",
    "ReadWriteMany": "RWX",
    "ReadWriteOncePod": "RWOP",
}


def _access_modes(modes: list[str] | None) -> str:
    return ",".join([short for mode, short in _ACCESS_MODES.items() if mode in (modes or ())])


@reads("status.phase", "metadata.deletionTimestamp")
def _phase(phase: str | None, deleted: str | None) -> str:
    return "Terminating" if deleted else phase or ""


@reads("metadata.annotations", "spec.storageClassName")
def _storage_class(annotations: dict[str, str] | None, name: str | None) -> str:
    return (annotations or {}).get("volume.beta.kubernetes.io/storage-class", name or "")


@reads("spec.claimRef")
def _claim(reference: Any) -> str:
    return "" if reference is None else f"{reference.get('namespace', '')}/{reference.get('name', '')}"


@reads("spec.volumeName", "status.capacity.storage")
def _bound_capacity(volume: str | None, capacity: str | None) -> str:
    return (capacity or "0") if volume else ""


@reads("spec.volumeName", "status.accessModes")
def _bound_access_modes(volume: str | None, modes: list[str] | None) -> str:
    return _access_modes(modes) if volume else ""


@reads("metadata.deletionTimestamp", "status.allocation", "status.reservedFor")
def _device_claim_state(deleted: str | None, allocation: Any, consumers: Any) -> str:
    allocated = allocation is not None
    states = {"deleted": deleted, "allocated": allocated, "reserved": allocated and consumers}
    return ",".join([state for state, holds in states.items() if holds]) or "pending"


@reads(OBJECT_NAME, "metadata.annotations")
def _class_name(name: str, annotations: Any) -> str:
    is_default = isinstance(annotations, dict) and "true" in map(annotations.get, _DEFAULT_CLASS_ANNOTATIONS)
    return f"{name} (default)" if is_default else name


_STATUS = column("Status", "Whether it is bound.", _phase)
_CLASSES = [
    column("StorageClass", "Its class of storage.", _storage_class),
    column(
        "VolumeAttributesClass", "Its class of attributes.", text("spec.volumeAttributesClassName", UNSET)
    ),
]
_VOLUME_MODE = column("VolumeMode", "File system or block device.", text("spec.volumeMode", UNSET), wide=True)
_ATTACHER = column("Attacher", "The driver that attaches the volume.", text("spec.attacher"))

TABLES: dict[str, list[Column]] = {
    "persistentvolumes": [
        NAME,
        column("Capacity", "The volume's size.", text("spec.capacity.storage", "0")),
        column("Access Modes", "How it can be mounted.", Cell(_access_modes, "spec.accessModes")),
        column("Reclaim Policy", "Its fate once released.", text("spec.persistentVolumeReclaimPolicy")),
        _STATUS,
        column("Claim", "The claim that it belongs to.", _claim),
        *_CLASSES,
        column("Reason", "Why it failed.", text("status.reason")),
        AGE,
        _VOLUME_MODE,
    ],
    "persistentvolumeclaims": [
        NAME,
        _STATUS,
        column("Volume", "The volume that it is bound to.", text("spec.volumeName")),
        column("Capacity", "That volume's size.", _bound_capacity),
        column("Access Modes", "How that volume can be mounted.", _bound_access_modes),
        *_CLASSES,
        AGE,
        _VOLUME_MODE,
    ],
    "storageclasses.storage.k8s.io": [
        NAME._replace(cell=_class_name),
        column("Provisioner", "What creates its volumes.", text("provisioner")),
        column("ReclaimPolicy", "The fate of released volumes.", text("reclaimPolicy", "Delete")),
        column("VolumeBindingMode", "When claims are bound.", text("volumeBindingMode", "Immediate")),
        column("AllowVolumeExpansion", "Whether volumes can grow.", flag("allowVolumeExpansion")),
        AGE,
    ],
    "volumeattributesclasses.storage.k8s.io": [
        NAME,
        column("DriverName", "The driver that takes these attributes.", text("driverName")),
        AGE,
    ],
    "volumeattachments.storage.k8s.io": [
        NAME,
        _ATTACHER._replace(heading=_ATTACHER.heading._replace(format="name")),
        column("PV", "The volume to attach.", text("spec.source.persistentVolumeName")),
        column("Node", "The node to attach it to.", text("spec.nodeName")),
        column("Attached", "Whether that has happened.", flag("status.attached"), "boolean"),
        AGE,
    ],
    "csinodes.storage.k8s.io": [
        NAME,
        column("Drivers", "How many drivers the node has.", count("spec.drivers"), "integer"),
        AGE,
    ],
    "csidrivers.storage.k8s.io": [
        NAME,
        column("AttachRequired", "Whether it attaches volumes.", flag("spec.attachRequired"), "boolean"),
        column("PodInfoOnMount", "Whether it is told about the pod.", flag("spec.podInfoOnMount"), "boolean"),
        column("StorageCapacity", "Whether it reports free space.", flag("spec.storageCapacity"), "boolean"),
        column("TokenRequests", "The audiences of its tokens.", joined("spec.tokenRequests.audience", UNSET)),
        column("RequiresRepublish", "Whether mounts are renewed.", flag("spec.requiresRepublish"), "boolean"),
        column("Modes", "The kinds of volume that it offers.", joined("spec.volumeLifecycleModes", NONE)),
        AGE,
    ],
    "deviceclasses.resource.k8s.io": [NAME, AGE],
    "resourceclaimtemplates.resource.k8s.io": [NAME, AGE],
    "resourceclaims.resource.k8s.io": [
        NAME,
        column("State", "Whether it has devices, and pods that use them.", _device_claim_state),
        AGE,
    ],
    "resourceslices.resource.k8s.io": [
        NAME,
        column("Node", "The node that has these devices.", text("spec.nodeName")),
        column("Driver", "The driver that offers them.", text("spec.driver")),
        column("Pool", "The pool that they are part of.", text("spec.pool.name")),
        AGE,
    ],
}
