from aiohttp import web

from kubebraid.client import kubeconfig
from kubebraid.client.api import Api
from kubebraid.client.discovery import Discovery
from tests.client.mocks import lab_fixture  # noqa: F401


async def test_legacy_and_aggregated_discovery_agree_and_a_failing_group_keeps_its_resources(lab, clusters):
    real = Api(kubeconfig.load([clusters[0].kubeconfig]).contexts[0])
    broken = set()

    async def old_server(request):
        if request.path in broken:
            return web.Response(status=503)
        return web.Response(body=(await real.request("GET", request.path)).body)

    def built_in(discovery):
        return {
            (r.id, r.kind, r.namespaced, r.short_names, r.subresources)
            for r in discovery.resources
            if r.built_in
        }

    try:
        aggregated, legacy = Discovery(real), Discovery(lab.api(await lab.serve(old_server)))
        assert [await each.refresh() for each in (aggregated, legacy, legacy)] == [True, True, False]
        assert built_in(aggregated) == built_in(legacy)
        assert ("apps/v1/deployments", "Deployment", True, ("deploy",), ("scale", "status")) in built_in(
            legacy
        )
        broken.add("/apis/apps/v1")
        legacy.invalidate()
        await legacy.refresh()
        assert (built_in(legacy), legacy.failed) == (built_in(aggregated), {"apps"})
    finally:
        await real.close()


async def test_a_stale_group_keeps_its_resources_and_an_unchanged_answer_is_not_read(lab):
    thing = {"resource": "things", "responseKind": {"kind": "Thing"}, "scope": "Cluster", "verbs": ["list"]}
    version = {"version": "v1", "resources": [thing], "freshness": "Current"}

    async def answer(request):
        if request.headers.get("If-None-Match") == version["freshness"]:
            return web.Response(status=304)
        items = [{"metadata": {"name": "x.io"}, "versions": [version]}] if request.path == "/apis" else []
        return web.json_response(
            {"kind": "APIGroupDiscoveryList", "items": items}, headers={"ETag": version["freshness"]}
        )

    discovery = Discovery(lab.api(await lab.serve(answer)))
    assert [await discovery.refresh(), await discovery.refresh()] == [True, False]
    version.update(resources=[], freshness="Stale")
    assert await discovery.refresh()
    assert ([resource.id for resource in discovery.resources], discovery.failed) == (
        ["x.io/v1/things"],
        {"x.io"},
    )
