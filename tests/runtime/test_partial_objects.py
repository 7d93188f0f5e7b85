import pytest

from kubebraid import Incomplete
from kubebraid.testing import FakeFleet


@pytest.mark.parametrize(
    "options", [{"metadata_only": True}, {"transform": lambda each: each | {"data": {}}}]
)
async def test_the_value_of_a_partial_object_cannot_replace_the_whole(options):
    async with FakeFleet("prod") as fleet:
        prod = fleet.cluster("prod")
        made = await prod.create(
            "cm", {"metadata": {"namespace": "default", "name": "a"}, "data": {"k": "v"}}
        )
        maps = fleet.informer("cm", **options)
        await maps.synced()
        value = maps.get(made.ref).value
        for body in value, value | {"immutable": False}:
            with pytest.raises(Incomplete, match="would erase the rest"):
                await prod.update("cm", body)
        assert await prod.get("cm", made.ref) == made
