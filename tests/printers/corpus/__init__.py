"""The sample objects that `tests.samples` creates, by theme."""

from datetime import UTC, datetime, timedelta

# Metadata for a sample that is deleted at once, and so stays terminating.
TERMINATING = {"finalizers": ["samples.test/hold"]}

SELECTOR = {
    "matchLabels": {"tier": "web", "app": "shop"},
    "matchExpressions": [
        {"key": "zone", "operator": "In", "values": ["west", "east"]},
        {"key": "canary", "operator": "DoesNotExist"},
        {"key": "release", "operator": "NotIn", "values": ["old"]},
        {"key": "owner", "operator": "Exists"},
    ],
}


class Sample:
    """An object of a resource such as `apps/v1/deployments`. `approval` holds a CSR's conditions."""

    def __init__(self, resource, name, /, *, approval=None, **fields):
        self.resource, self.name, self.approval, self.fields = resource, name, approval, fields

    def manifest(self, resource):
        metadata = {"name": self.name, **self.fields.get("metadata", {})}
        return {
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            **self.fields,
            "metadata": metadata,
        }


def ago(*, micro=False, **duration):
    moment = datetime.now(UTC) - timedelta(**duration)
    return moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ" if micro else "%Y-%m-%dT%H:%M:%SZ")


def conditions(**statuses):
    return [{"type": kind, "status": str(status)} for kind, status in statuses.items()]


def containers(*names):
    return [{"name": name, "image": f"images.invalid/{name}:1.0"} for name in names]
