import pytest
import yaml

from kubebraid import Fleet, UnknownCluster


async def test_a_context_that_is_named_beats_a_pattern_and_leads_to_its_cluster(tmp_path):
    contexts = [{"name": name, "context": {"cluster": "one"}} for name in ("viewer", "admin@ops")]
    clusters = [{"name": "one", "cluster": {"server": "https://127.0.0.1:1"}}]
    (file := tmp_path / "kubeconfig").write_text(yaml.safe_dump({"clusters": clusters, "contexts": contexts}))
    async with Fleet.connect(file, clusters=["*", "admin@ops"]) as fleet:
        [name] = fleet.clusters
        assert fleet.name_of("admin@ops") == fleet.name_of(name) == name != "admin@ops"
        with pytest.raises(UnknownCluster):
            fleet.name_of("viewer")
