"""Random writes must meet the same fate on a fake cluster as on a real one."""

import random

import pytest

from kubebraid import ApiError, NotFound
from tests.runtime.support import WIDGETS

STEPS = 200
FINALIZERS = ["example.com/a", "example.com/b"]


class Writes:
    """Draws writes to one object. Each is a client's method, what follows the resource, and its options."""

    def __init__(self, dice, resource, ref):
        self.dice, self.ref, self.custom = dice, ref, resource == WIDGETS

    def some(self, choices):
        return self.dice.sample(choices, self.dice.randint(1, len(choices)))

    def mapping(self, nulls):
        return {key: self.dice.choice(["1", "2", *[None] * nulls]) for key in self.some("xy")}

    def content(self, nulls=False, full=False):
        dice = self.dice
        metadata = {"labels": self.mapping(nulls), "finalizers": self.some(FINALIZERS)}
        body = {"metadata": {key: value for key, value in metadata.items() if dice.random() < 0.3}}
        if not self.custom:
            return body | {"data": self.mapping(nulls)}
        spec = {
            "color": dice.choice(["red", "blue", *[None] * nulls]),
            "tags": self.some("abc"),
            "parts": [{"name": name, "size": dice.randint(1, 2)} for name in self.some("pq")],
            "free": self.mapping(nulls),
        }
        # A real apply that empties a custom resource's map or list makes it null, which the schema refuses.
        kept = [*self.some(list(spec)), *(["tags", "parts", "free"] if full else [])]
        body["spec"] = {key: spec[key] for key in kept}
        return body | ({"status": self.mapping(nulls)} if full or dice.random() < 0.5 else {})

    def named(self, full=False):
        body = self.content(full=full)
        body["metadata"] |= {"namespace": self.ref.namespace, "name": self.ref.name}
        return body

    def operations(self):
        groups = [["/metadata/labels/x", "/metadata/labels/y"], ["/data/x", "/data/y", "/data/z"]]
        if self.custom:
            groups[1] = ["/spec/color", "/spec/free/x", "/status/x"]
        paths = self.dice.choice(groups)
        op = self.dice.choice(["add", "add", "remove", "replace", "move", "copy", "test"])
        source, path = self.dice.sample(paths, 2)
        steps = [{"op": op, "path": path, "from": source, "value": self.dice.choice("12")}]
        # Kubernetes copies null from an absent key, where the fake keeps to RFC 6902 and refuses.
        return [{"op": "add", "path": source, "value": "3"}] * (op == "copy") + steps

    def draw(self):
        dice = self.dice
        door = {"subresource": "status"} if self.custom and dice.random() < 0.25 else {}
        kind = dice.choice(["create", "update", "merge", "strategic", "json", "apply", "apply", "end"])
        match kind:
            case "create":
                return "create", [self.named()], {}
            case "update":
                return "update", [self.named()], door | {"age": dice.choice([None, 1, 1, 1, 2])}
            case "merge" | "strategic":
                return "patch", [self.ref, self.content(nulls=True)], door | {"kind": kind}
            case "json":
                operations = [step for _ in range(dice.randint(1, 2)) for step in self.operations()]
                return "patch", [self.ref, operations], door | {"kind": kind}
            case "apply":
                body = self.named(full=True)
                if door:  # a real server lets this request own metadata that it cannot write
                    body["metadata"] = {"namespace": self.ref.namespace, "name": self.ref.name}
                return "apply", [body], door | {"manager": dice.choice("mn"), "force": dice.random() < 0.5}
        if dice.random() < 0.5:
            return "delete", [self.ref], {}
        return "patch", [self.ref, {"metadata": {"finalizers": None}}], {}


class Side:
    """One cluster, and the last version of each state that the object has had there."""

    def __init__(self, client, resource, ref):
        self.client, self.resource, self.ref = client, resource, ref
        self.versions, self.state = [], None

    async def write(self, method, arguments, options):
        """The write's error, whether the version moved, and the object afterwards."""
        options = dict(options)
        if (age := options.pop("age", None)) and len(self.versions) >= age:
            [body] = arguments
            arguments = [body | {"metadata": body["metadata"] | {"resourceVersion": self.versions[-age]}}]
        error = None
        try:
            await getattr(self.client, method)(self.resource, *arguments, **options)
        except ApiError as refusal:
            error = refusal.code
        try:
            found = await self.client.get(self.resource, self.ref)
        except NotFound:
            self.versions.clear()
            return error, False, None
        metadata = found.labels, found.finalizers, found.generation, found.deleting
        state, moved = found.value | {"metadata": metadata}, found.resource_version not in self.versions
        if self.versions and state == self.state:
            self.versions.pop()
            moved &= method != "apply" and not options.get(
                "subresource"
            )  # those may move managedFields alone
        self.versions.append(found.resource_version)
        self.state = state
        return error, moved, state


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("resource", ["configmaps", WIDGETS])
async def test_random_writes_meet_the_same_fate(fake, real, resource, seed):
    ref = real.ref("prod", "subject")
    await fake.fleet.cluster("prod").create("ns", {"metadata": {"name": ref.namespace}})
    imitation, original = (Side(world.fleet.cluster("prod"), resource, ref) for world in (fake, real))
    writes, before = Writes(random.Random(seed), resource, ref), None
    for step in range(STEPS):
        write = writes.draw()
        expected = await original.write(*write)
        found = await imitation.write(*write)
        assert found == expected, f"step {step}: {write}\nbefore: {before}\nreal: {expected}\nfake: {found}"
        before = expected[2]
