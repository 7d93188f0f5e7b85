import asyncio

import msgspec
import pytest

from kubebraid import BadRequest, Incomplete, KeyCollision, NotFound, Ref
from tests.runtime.support import WIDGETS, holding, names, take, told, until


@pytest.mark.parametrize("metadata_only", [False, True])
@pytest.mark.parametrize("everywhere", [False, True])
async def test_namesakes_in_two_clusters_stay_apart_under_their_real_names(world, metadata_only, everywhere):
    made = [await world.put(cluster, "web", {"of": world.namespace}) for cluster in ("prod", "staging")]
    scope = {"namespaces": None} if everywhere else {}
    maps = world.informer(labels=f"of={world.namespace}", metadata_only=metadata_only, **scope)
    assert await maps.synced() == {}
    await holding(maps, "web@prod", "web@staging")
    for original in made:
        cached = maps.get(original.ref)
        assert cached.metadata | {"resourceVersion": ""} == original.metadata | {"resourceVersion": ""}
    assert names(maps.list(cluster="prod", namespace=world.namespace)) == ["web@prod"]
    assert maps.list(namespace="elsewhere") == []


async def test_a_cluster_scoped_name_may_hold_an_at_sign(world):
    name = f"{world.namespace}@staging"
    roles = world.fleet.informer("clusterroles", labels=f"of={world.namespace}")
    body = {"metadata": {"name": name, "labels": {"of": world.namespace}}}
    await world.fleet.cluster("prod").create("clusterroles", body)
    assert [role.ref for role in await until(roles.list)] == [Ref("prod", "", name)]


async def test_events_carry_the_old_and_the_new_object(world):
    maps = world.informer()
    await maps.synced()
    events = maps.events()
    await world.put("prod", "web", size="1")
    await world.change("prod", "web", size="2")
    await world.remove("prod", "web")
    added, modified, deleted = await take(events, 3)
    assert (added.type, added.old, added.new["data"]) == ("added", None, {"size": "1"})
    assert (modified.type, modified.old, modified.new["data"]) == ("modified", added.new, {"size": "2"})
    assert (deleted.type, deleted.old, deleted.new, deleted.reason) == (
        "deleted",
        modified.new,
        None,
        "deleted",
    )


async def test_a_late_subscriber_gets_the_current_state_first(world):
    maps = world.informer()
    await world.put("prod", "early")
    await holding(maps, "early@prod")
    events = maps.events()
    await world.put("prod", "late")
    assert await told(events, 2) == ["added early@prod", "added late@prod"]


@pytest.mark.parametrize("metadata_only", [False, True])
async def test_leaving_a_label_selector_is_not_a_deletion(world, metadata_only):
    maps = world.informer(labels="app=web", metadata_only=metadata_only)
    for name in "moved", "gone":
        await world.put("prod", name, {"app": "web"})
    await holding(maps, "gone@prod", "moved@prod")
    events = maps.events()
    await take(events, 2)
    await world.change("prod", "moved", {"app": "db"})
    await world.remove("prod", "gone")
    assert await told(events, 2) == ["deleted moved@prod (unselected)", "deleted gone@prod (deleted)"]


async def test_leaving_a_field_selector_is_not_a_deletion(world):
    widgets = world.informer(WIDGETS, fields="spec.color=red")
    await world.widget("prod", "blue", color="blue")
    red = await world.widget("prod", "red", color="red")
    await holding(widgets, "red@prod")
    events = widgets.events()
    await world.fleet.cluster("prod").patch(WIDGETS, red.ref, {"spec": {"color": "green"}})
    assert await told(events, 2) == ["added red@prod", "deleted red@prod (unselected)"]


async def test_changing_the_selection_emits_only_the_difference(world):
    for cluster, name, tier in (
        ("prod", "a", "1"),
        ("prod", "b", "2"),
        ("prod", "c", "3"),
        ("staging", "b", "2"),
    ):
        await world.put(cluster, name, {"tier": tier})
    everything, maps = world.informer(), world.informer(labels="tier in (1,2)", clusters="prod")
    await holding(everything, "a@prod", "b@prod", "c@prod", "b@staging")
    await holding(maps, "a@prod", "b@prod")
    events = maps.events()
    await take(events, 2)

    maps.select(labels="tier in (2,3)")
    assert await maps.synced() == {}
    assert names(maps.list()) == ["b@prod", "c@prod"]
    assert await told(events, 2) == ["added c@prod", "deleted a@prod (unselected)"]
    maps.select(clusters=["staging"])
    assert sorted(await told(events, 3)) == [
        "added b@staging", "deleted b@prod (unselected)", "deleted c@prod (unselected)",
    ]  # fmt: skip
    maps.select(namespaces=["default", "kube-system"])
    assert await told(events, 1) == ["deleted b@staging (unselected)"]


async def test_the_cluster_label_selects_clusters_with_or_without_a_hub(world):
    for cluster in "prod", "staging":
        await world.put(cluster, "web")
    maps = world.informer(labels="kubebraid.io/cluster!=prod")
    await holding(maps, "web@staging")
    assert maps.clusters == {"staging"}


async def test_selecting_no_cluster_or_namespace_selects_nothing(world):
    await world.put("prod", "web")
    for maps in world.informer(clusters=[]), world.informer(namespaces=[]):
        assert (await maps.synced(), maps.list()) == ({}, [])


async def test_what_cannot_be_listed_is_missing_and_not_empty(world):
    gaps = await world.informer("gadgets").synced()
    assert {name: gap.state for name, gap in gaps.items()} == {"prod": "missing", "staging": "missing"}
    assert "gadgets" in gaps["prod"].message
    gaps = await world.informer(clusters=["prod", "typo"]).synced()
    assert gaps == {"typo": ("missing", "the fleet has no such cluster")}
    assert "no.such" in (await world.informer(fields="no.such=1").synced())["prod"].message
    assert "no namespace" in (await world.informer("clusterroles").synced())["prod"].message
    with pytest.raises(BadRequest, match="label selector"):
        world.informer(labels="a b")


async def test_colliding_keys_lose_neither_object(world):
    maps = world.informer(key=lambda each: each.labels.get("zone"))
    await world.put("prod", "a", {"zone": "east"})
    await world.put("staging", "b", {"zone": "east"})
    await world.put("staging", "keyless")
    await holding(maps, "a@prod", "b@staging", "keyless@staging")
    with pytest.raises(KeyCollision) as collision:
        maps.get_by_key("east")
    assert collision.value.refs == [world.ref("prod", "a"), world.ref("staging", "b")]

    await world.change("prod", "a", {"zone": "west"})
    assert (await until(lambda: maps.get_by_key("west"))).name == "a"
    assert maps.get_by_key("east").name == "b"
    assert maps.get_by_key(None) is None


async def test_indexes_follow_changes(world):
    indexes = {"keys": lambda each: each["data"].keys(), "place": lambda each: (each.cluster, each.name)}
    maps = world.informer(indexes=indexes)
    await world.put("prod", "a", x="1", y="1")
    await world.put("staging", "b", y="1")
    await holding(maps, "a@prod", "b@staging")
    assert names(maps.by_index("keys", "y")) == ["a@prod", "b@staging"]
    assert names(maps.by_index("place", ("prod", "a"))) == ["a@prod"]
    await world.change("prod", "a", y=None)
    await world.remove("staging", "b")
    await until(lambda: not maps.by_index("keys", "y"))
    assert names(maps.by_index("keys", "x")) == ["a@prod"]


async def test_a_transform_shapes_the_cache_but_not_identity_or_fetch(world):
    def slim(document):
        return {"metadata": {"name": "other", "labels": {"slim": "yes"}}, "keys": sorted(document["data"])}

    maps = world.informer(transform=slim)
    made = await world.put("prod", "web", big="x" * 1000)
    cached = await until(lambda: maps.get(made.ref))
    assert (cached["keys"], cached.get("data"), cached.labels, cached.uid) == (
        ["big"],
        None,
        {"slim": "yes"},
        made.uid,
    )
    with pytest.raises(Incomplete, match="transformed"):
        cached.edit()
    assert (await maps.fetch(made.ref)).edit()["data"] == made["data"]


async def test_metadata_only_objects_refuse_to_pass_for_whole_ones(world):
    maps = world.informer(metadata_only=True)
    made = await world.put("prod", "web", size="1")
    cached = await until(lambda: maps.get(made.ref))
    for misuse in cached.edit, cached.copy, lambda: cached.get("data"):
        with pytest.raises(Incomplete, match="fetch"):
            misuse()
    assert (await maps.fetch(made.ref))["data"] == {"size": "1"}

    await world.change("prod", "web", size="2")
    await until(lambda: maps.get(made.ref) != cached)
    fetched = await asyncio.gather(*(maps.fetch(made.ref) for _ in range(3)))
    assert [(each.ref, each["data"]) for each in fetched] == [(made.ref, {"size": "2"})] * 3
    with pytest.raises(NotFound):
        await maps.fetch(world.ref("staging", "web"))


async def test_objects_decode_into_the_users_type_and_cannot_be_changed(world):
    class Settings(msgspec.Struct):
        kind: str
        data: dict[str, str]

    maps = world.informer(type=Settings)
    made = await world.put("prod", "web", {"app": "web"}, size="1")
    cached = await until(lambda: maps.get(made.ref))
    cached.value.data["size"] = cached["data"]["size"] = cached.labels["app"] = "changed"
    cached.edit()["data"].clear()
    with pytest.raises(AttributeError):
        cached.name = "changed"
    assert (cached.value, cached.labels) == (Settings("ConfigMap", {"size": "1"}), {"app": "web"})
