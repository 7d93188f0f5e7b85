import pytest

from kubebraid import (
    AlreadyExists,
    Conflict,
    Invalid,
    NotFound,
    Ref,
    UnknownCluster,
    UnknownResource,
    WrongCluster,
    add_finalizer,
    owner_reference,
    record_event,
    remove_finalizer,
    set_condition,
)
from tests.runtime.support import WIDGETS, names, until


@pytest.fixture
def prod(world):
    return world.fleet.cluster("prod")


async def test_failures_have_types(world, prod):
    made = await world.put("prod", "web")
    with pytest.raises(AlreadyExists):
        await world.put("prod", "web")
    with pytest.raises(Invalid):
        await world.put("prod", "Not_A_Name")
    with pytest.raises(NotFound, match="nowhere"):
        await prod.create("cm", {"metadata": {"namespace": "nowhere", "name": "web"}})
    with pytest.raises(NotFound):
        await prod.get("cm", world.ref("prod", "absent"), live=True)
    with pytest.raises(UnknownResource):
        await prod.get("gadgets", made.ref)
    with pytest.raises(UnknownCluster, match="prod, staging"):
        world.fleet.cluster("typo")


@pytest.mark.parametrize(
    ("resource", "namespace", "name"), [("cm", "x", ""), ("cm", "", "x"), ("ns", "x", "x")]
)
async def test_a_ref_that_names_no_single_object_deletes_nothing(prod, resource, namespace, name):
    with pytest.raises(ValueError, match="name"):
        await prod.delete(resource, Ref("prod", namespace, name))


async def test_an_object_reaches_another_cluster_only_as_a_copy(world):
    made = await world.put("prod", "web", {"app": "web"}, size="1")
    staging, there = world.fleet.cluster("staging"), world.ref("staging", "web")
    for misuse in (
        staging.create("cm", made.edit()),
        staging.update("cm", made.edit()),
        staging.apply("cm", made.edit(), manager="test"),
        staging.patch("cm", there, made.edit()),
        staging.update("cm", made.edit() | {"data": {}}),
        staging.update("cm", made.edit().copy()),
        staging.patch("cm", made.ref, {}),
        staging.get("cm", made.ref),
        staging.delete("cm", made.ref),
        add_finalizer(staging, made, "example.com/hold"),
        record_event(staging, made, "Seen", "", component="test"),
    ):
        with pytest.raises(WrongCluster):
            await misuse
    with pytest.raises(WrongCluster):
        owner_reference(staging, made)
    copy = await staging.create("cm", made.copy())
    assert (copy.ref, copy.labels, copy["data"]) == (there, made.labels, made["data"])


async def test_a_cached_object_can_be_written_back_until_it_changes(world, prod):
    maps = world.informer()
    made = await world.put("prod", "web", size="1")
    cached = await until(lambda: maps.get(made.ref))
    draft = cached.edit()
    draft["data"]["size"] = "2"
    assert (await prod.update("cm", draft))["data"] == {"size": "2"}

    version = cached.resource_version
    test = [{"op": "replace", "path": "/metadata/resourceVersion", "value": version}]
    for stale in (
        prod.update("cm", draft),
        prod.patch("cm", made.ref, {"metadata": {"resourceVersion": version}, "data": {"size": "3"}}),
        prod.patch("cm", made.ref, test, kind="json"),
        prod.delete("cm", made.ref, resource_version=version),
        prod.delete("cm", made.ref, uid="another"),
    ):
        with pytest.raises(Conflict):
            await stale
    assert (await prod.get("cm", made.ref))["data"] == {"size": "2"}


async def test_generation_follows_the_spec_and_status_has_its_own_door(world, prod):
    made = await world.widget("prod", "w", color="red")
    draft = made.edit() | {"spec": {"color": "blue"}, "status": {"seen": 1}}
    main = await prod.update(WIDGETS, draft)
    assert (main.generation, main["spec"], main.get("status")) == (2, {"color": "blue"}, None)
    status = await prod.patch(
        WIDGETS, made.ref, {"spec": {"color": "x"}, "status": {"seen": 2}}, subresource="status"
    )
    assert (status.generation, status["spec"], status["status"]) == (2, {"color": "blue"}, {"seen": 2})
    labelled = await prod.patch(WIDGETS, made.ref, {"metadata": {"labels": {"a": "b"}}})
    assert labelled.generation == 2
    assert (await prod.update(WIDGETS, labelled.edit())).resource_version == labelled.resource_version


async def test_a_strategic_patch_merges_containers_by_name(world, prod):
    containers = [{"name": name, "image": "v1"} for name in ("app", "proxy", "old")]
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": containers}}
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": template}
    made = await prod.create(
        "deploy", {"metadata": {"namespace": world.namespace, "name": "web"}, "spec": spec}
    )
    changes = [
        {"name": "new", "image": "v3"},
        {"name": "proxy", "image": "v2"},
        {"name": "old", "$patch": "delete"},
    ]
    patch = {"spec": {"template": {"spec": {"containers": changes}}}}
    patched = await prod.patch("deploy", made.ref, patch, kind="strategic")
    found = [(each["name"], each["image"]) for each in patched["spec"]["template"]["spec"]["containers"]]
    assert found == [("new", "v3"), ("app", "v1"), ("proxy", "v2")]


async def test_server_side_apply_tracks_who_owns_what(world, prod):
    def wanted(**spec):
        return {"metadata": {"namespace": world.namespace, "name": "w"}, "spec": spec}

    await prod.apply(WIDGETS, wanted(color="red", parts=[{"name": "a"}]), manager="one")
    await prod.apply(WIDGETS, wanted(parts=[{"name": "b"}]), manager="two")
    with pytest.raises(Conflict, match='"one"'):
        await prod.apply(WIDGETS, wanted(color="blue"), manager="two")
    await prod.apply(WIDGETS, wanted(color="blue", parts=[{"name": "b"}]), manager="two", force=True)
    assert (await prod.apply(WIDGETS, wanted(), manager="one"))["spec"] == {
        "color": "blue",
        "parts": [{"name": "b"}],
    }


async def test_a_dry_run_changes_nothing(world, prod):
    made = await world.put("prod", "web", size="1")
    assert (await prod.patch("cm", made.ref, {"data": {"size": "2"}}, dry_run=True))["data"] == {"size": "2"}
    await prod.create("cm", {"metadata": {"namespace": world.namespace, "generateName": "x-"}}, dry_run=True)
    await prod.delete("cm", made.ref, dry_run=True)
    assert await prod.list("cm", namespace=world.namespace) == [made]


async def test_a_list_takes_selectors_and_reads_every_page(world, prod, monkeypatch):
    monkeypatch.setattr("kubebraid.runtime.client._PAGE", 2)
    for name in "abcde":
        await world.put("prod", name, {"odd": str(name in "ace")})
    listed = await prod.list("cm", namespace=world.namespace, labels="odd=True", fields="metadata.name!=c")
    assert names(listed) == ["a@prod", "e@prod"]


async def test_a_finalizer_holds_an_object_and_others_are_respected(world, prod):
    made = await world.widget("prod", "w")
    mine = await add_finalizer(prod, made, "example.com/mine")
    with pytest.raises(Conflict):
        await add_finalizer(prod, made, "example.com/theirs")
    await add_finalizer(prod, mine, "example.com/theirs")
    await prod.delete(WIDGETS, made.ref)
    held = await prod.get(WIDGETS, made.ref)
    assert (held.deleting, held.generation) == (True, 2)
    with pytest.raises(Invalid):
        await add_finalizer(prod, held, "example.com/late")

    await remove_finalizer(prod, held, "example.com/mine")
    held = await prod.get(WIDGETS, made.ref)
    assert held.finalizers == ("example.com/theirs",)
    for _ in range(2):
        await remove_finalizer(prod, held, "example.com/theirs")
    assert await prod.list(WIDGETS, namespace=world.namespace) == []


async def test_a_condition_changes_only_when_it_differs(world, prod):
    draft = (await world.widget("prod", "w")).edit()
    assert set_condition(draft, "Ready", False, "Starting")
    draft["status"]["conditions"][0]["lastTransitionTime"] = long_ago = "2020-01-01T00:00:00Z"
    draft = (await prod.update(WIDGETS, draft, subresource="status")).edit()
    (condition,) = draft["status"]["conditions"]
    assert not set_condition(draft, "Ready", False, "Starting")
    assert set_condition(draft, "Ready", False, "Waiting", "for parts")
    assert (condition["lastTransitionTime"], condition["observedGeneration"]) == (long_ago, 1)
    assert set_condition(draft, "Ready", True, "Done")
    assert (condition["status"], condition["lastTransitionTime"] > long_ago) == ("True", True)


async def test_a_repeated_event_raises_its_count(world, prod):
    role = await prod.create("clusterroles", {"metadata": {"name": f"System:{world.namespace}"}})
    for about in await world.widget("prod", "w"), role:
        for message in "no parts", "no parts", "no paint":
            await record_event(prod, about, "Stuck", message, component="test", warning=True)
        events = await prod.list("events", fields=f"involvedObject.uid={about.uid}")
        assert sorted((e["message"], e["count"], e["type"]) for e in events) == [
            ("no paint", 1, "Warning"), ("no parts", 2, "Warning"),
        ]  # fmt: skip


async def test_a_json_patch_applies_each_operation_or_none(world, prod):
    made = await world.widget("prod", "w", row=[1, 2, 3], names={"a/b": 1, "c~d": True})
    operations = [
        {"op": "test", "path": "/spec/names/c~0d", "value": True},
        {"op": "add", "path": "/spec/row/-", "value": 4},
        {"op": "add", "path": "/spec/row/0", "value": 0},
        {"op": "remove", "path": "/spec/row/-2"},
        {"op": "replace", "path": "/spec/row/1", "value": 9},
        {"op": "move", "from": "/spec/names/a~1b", "path": "/spec/row/2"},
        {"op": "copy", "from": "/spec/row", "path": "/spec/twin"},
        {"op": "remove", "path": "/spec/twin/0"},
    ]
    expected = {"row": [0, 9, 1, 2, 4], "twin": [9, 1, 2, 4], "names": {"c~d": True}}
    assert (await prod.patch(WIDGETS, made.ref, operations, kind="json"))["spec"] == expected
    for failing in (
        {"op": "test", "path": "/spec/names/c~0d", "value": 1},
        {"op": "add", "path": "/spec/row/9", "value": 1},
        {"op": "add", "path": "/spec/absent/key", "value": 1},
        {"op": "remove", "path": "/spec/absent"},
    ):
        with pytest.raises(Invalid):
            await prod.patch(
                WIDGETS, made.ref, [{"op": "remove", "path": "/spec/twin"}, failing], kind="json"
            )
    assert (await prod.get(WIDGETS, made.ref))["spec"] == expected
