"""A custom syncer for two resource types: a Database goes down, and the Secret made for it comes up.

kubebraid sync --super ops --tenant 'team-*' --plugin examples/database_syncer.py:DatabaseSyncer
"""

from typing import Any

from kubebraid import Object
from kubebraid.controllers.sync import SKIP, Link, Refused, Syncer

Json = dict[str, Any]

MAX_GIGABYTES = 100
# On each Secret that was brought up.
CREDENTIALS = "databases.example.com/credentials"


class DatabaseSyncer(Syncer):
    resource = "databases.example.com"
    owns = ("secrets",)

    async def down(self, link: Link, source: Object[Json], draft: Json) -> Json:
        spec = draft.setdefault("spec", {})
        if spec.get("gigabytes", 0) > MAX_GIGABYTES:
            raise Refused(f"a tenant's database holds at most {MAX_GIGABYTES} GB")
        spec["billTo"] = link.tenant.name  # whatever the tenant wrote there
        return draft

    async def up(self, link: Link, source: Object[Json], copy: Object[Json]) -> Json | None:
        # The Secret first, so that no status says Ready before it is there.
        for secret in await link.owned(copy, "secrets"):
            await self._bring_up(link, source, secret)
        return await super().up(link, source, copy)

    async def _bring_up(self, link: Link, source: Object[Json], secret: Object[Json]) -> None:
        data = secret.get("data", {})
        shown = await link.tenant.get("secrets", source.ref._replace(name=secret.name))
        metadata = {
            "name": secret.name,
            "namespace": source.namespace,
            "labels": {CREDENTIALS: source.uid, SKIP: "true"},
            "annotations": {CREDENTIALS: source.name},
        }
        if not shown:
            await link.tenant.create("secrets", {"metadata": metadata, "data": data})
        elif shown.annotations.get(CREDENTIALS) != source.name:
            raise Refused(f"the Secret {secret.name} is in the way of its credentials")
        elif (shown.get("data", {}), shown.labels.get(CREDENTIALS)) != (data, source.uid):
            removed = dict.fromkeys(shown.get("data", {}))
            await link.tenant.patch(shown, {"metadata": metadata, "data": removed | data})

    async def patrol(self, link: Link) -> None:
        """Delete the credentials of databases that are gone."""
        for secret in await link.tenant.list("secrets", labels=CREDENTIALS):
            if name := secret.annotations.get(CREDENTIALS):
                database = await link.tenant.get(self.resource, secret.ref._replace(name=name))
                if not database or database.uid != secret.labels[CREDENTIALS]:
                    await link.tenant.delete(secret)
