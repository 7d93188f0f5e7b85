import os
import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def clientgo(tmp_path_factory):
    """The path of the program in tests/clientgo, freshly built, for `tests.clientgo.driver.Informers`."""
    if not shutil.which("go"):
        if os.environ.get("KUBEBRAID_REQUIRE_GO") == "1":
            pytest.fail("KUBEBRAID_REQUIRE_GO is set, but go is not on PATH")
        pytest.skip("the client-go tests need Go, and go is not on PATH")
    program = tmp_path_factory.mktemp("clientgo") / "clientgo"
    # Without paths or a commit stamped in, every checkout shares one build cache.
    command = ["go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", program]
    environment = os.environ | {"CGO_ENABLED": "0"}
    subprocess.run(command, cwd=Path(__file__).with_name("clientgo"), env=environment, check=True)
    return program
