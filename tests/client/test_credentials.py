import asyncio
import json
import time

import psutil
import pytest
from aiohttp import web
from cryptography.hazmat.primitives import serialization

from kubebraid.client import credentials, plugins
from kubebraid.client.errors import CredentialError, Unreachable
from kubebraid.kube.status import Unauthorized
from tests.client.mocks import AUTHORITY, b64, echo, lab_fixture, seen, until  # noqa: F401

V1 = "client.authentication.k8s.io/v1"
V1BETA1 = "client.authentication.k8s.io/v1beta1"
REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


class Script:
    """A login plugin in `sh`. `$RUN` counts its runs."""

    def __init__(self, lab, code, name="login", **settings):
        self._log = lab.folder / f"{name}.runs"
        self._log.touch()
        path = lab.folder / name
        prelude = f'#!/bin/sh\ncd "{lab.folder}"\necho $$ >> {name}.runs\nRUN=$(($(wc -l < {name}.runs)))\n'
        path.write_text(prelude + code)
        path.chmod(0o700)
        self.user = {
            "exec": {"apiVersion": V1, "command": f"./{name}", "interactiveMode": "Never"} | settings
        }

    @property
    def runs(self):
        return len(self._log.read_text().split())


def printing(version=V1, **status):
    answer = {"kind": "ExecCredential", "apiVersion": version, "status": status or {"token": "t$RUN"}}
    return f"cat <<END\n{json.dumps(answer)}\nEND\n"


def refusing(tokens):
    async def handler(request):
        refused = tokens is None or request.headers["Authorization"].removeprefix("Bearer ") in tokens
        return web.Response(status=401) if refused else await echo(request)

    return handler


async def token_of(api, **options):
    return (await seen(api, **options))["headers"]["Authorization"].removeprefix("Bearer ")


def running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def clock(monkeypatch):
    """The clocks of expiries and hold-offs, which `clock.ahead` moves."""

    class Clock:
        ahead = 0

        def time(self):
            return time.time() + self.ahead

        def monotonic(self):
            return time.monotonic() + self.ahead

    clock = Clock()
    monkeypatch.setattr(plugins, "time", clock)
    monkeypatch.setattr(credentials, "time", clock)
    return clock


async def test_a_real_server_takes_each_user_for_whom_it_takes_kubectl(lab, clusters):
    real = clusters[0]
    certificate, key = real.authority.issue_client("pat", ["ops"])
    (lab.folder / "pat.pem").write_bytes(key + certificate)
    (lab.folder / "token").write_text(real.token + "\r\n")
    pair = {"clientCertificateData": certificate.decode(), "clientKeyData": key.decode()}
    by_certificate = Script(lab, printing(V1BETA1, **pair), "pair", apiVersion=V1BETA1).user
    impersonation = {
        "as": "sam",
        "as-uid": "7",
        "as-groups": ["a", "b"],
        "as-user-extra": {"example.com/why": ["x", "y"]},
    }
    users = [
        ("pat", {"client-certificate-data": b64(certificate), "client-key-data": b64(key)}),
        ("pat", {"client-certificate": "pat.pem", "client-key": "pat.pem"}),
        ("pat", by_certificate),
        ("admin", by_certificate | {"token": real.token}),
        ("admin", {"token": "stale", "tokenFile": "token"}),
        ("admin", Script(lab, printing(token=real.token)).user),
        ("sam", {"token": real.token} | impersonation),
    ]
    for name, user in users:
        api = lab.api({"server": real.url, "certificate-authority-data": b64(real.ca_pem)}, user)
        status = json.loads((await api.request("POST", REVIEWS, body=b"{}")).body)["status"]
        assert status["userInfo"]["username"] == name
        same_file = f"--kubeconfig={lab.folder}/kubeconfig", "--context=one"
        assert status == json.loads(real.kubectl(*same_file, "auth", "whoami", "-ojson"))["status"]


async def test_basic_and_oidc_credentials_are_sent_but_never_without_tls(lab):
    cluster = await lab.serve()
    basic = await token_of(lab.api(cluster, {"username": "pat", "password": "pä:ss"}))
    assert basic == "Basic " + b64("pat:pä:ss".encode())
    assert (
        await token_of(lab.api(cluster, {"auth-provider": {"name": "oidc", "config": {"id-token": "i"}}}))
        == "i"
    )
    assert "Authorization" not in (await seen(lab.api(await lab.serve(tls=False), {"token": "t"})))["headers"]


async def test_unusable_credentials_are_named_but_not_quoted(lab):
    certificate, key = AUTHORITY.issue_client("pat")
    locked = serialization.load_pem_private_key(key, None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"p"),
    )
    cluster = await lab.serve()
    for wrong, cause in (
        (AUTHORITY.key_pem, "matching pair"),
        (locked, "unencrypted"),
        (b"x" * 10**6, "too large"),
    ):
        with pytest.raises(CredentialError, match=cause):
            await seen(
                lab.api(cluster, {"client-certificate-data": b64(certificate), "client-key-data": b64(wrong)})
            )
    with pytest.raises(CredentialError, match=r"^the token holds a line break"):
        await seen(lab.api(cluster, {"token": "first\nsecond"}))


async def test_a_token_file_is_read_again_after_a_minute_or_a_401(lab, clock):
    file, refused = lab.folder / "token", set()
    file.write_text("a\n")
    api = lab.api(await lab.serve(refusing(refused)), {"tokenFile": "token"})
    assert await token_of(api) == "a"
    file.write_text("b")
    assert await token_of(api) == "a"
    clock.ahead += 61
    assert await token_of(api) == "b"
    file.unlink()
    clock.ahead += 61
    assert await token_of(api) == "b"
    file.write_text("c")
    refused.add("b")
    assert await token_of(api) == "c"


async def test_a_plugin_is_told_what_kubectl_tells_it(lab, clusters):
    real = clusters[0]
    code = 'printf "%s\\n" "$KUBERNETES_EXEC_INFO" "$@" "$COLOR" > told\n' + printing(token=real.token)
    env = [{"name": "COLOR", "value": "$HOME; red"}]
    script = Script(lab, code, args=["a b", "$c"], env=env, provideClusterInfo=True)
    cluster = {
        "server": real.url,
        "certificate-authority-data": b64(real.ca_pem),
        "tls-server-name": "localhost",
        "extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": [1, "x"]}}],
    }

    def told():
        info, *rest = (lab.folder / "told").read_text().replace("}\n\n", "}\n").splitlines()
        return json.loads(info), rest

    await lab.api(cluster, script.user).request("GET", "/api")
    ours = told()
    real.kubectl(f"--kubeconfig={lab.folder}/kubeconfig", "--context=one", "get", "--raw=/api")
    assert (script.runs, ours) == (2, told())


async def test_contexts_with_the_same_plugin_share_a_run_until_it_expires(lab, clock):
    expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 900))
    script = Script(lab, printing(token="t$RUN", expirationTimestamp=expiry))
    apis = [lab.api(await lab.serve(), script.user) for _ in range(3)]
    assert await asyncio.gather(*map(token_of, apis)) == ["t1"] * 3
    clock.ahead = 800
    assert await token_of(apis[0]) == "t1"
    clock.ahead = 901
    assert await asyncio.gather(*map(token_of, apis)) == ["t2"] * 3
    assert await token_of(apis[0]) == "t2"  # born expired, which must not mean a run for each request


async def test_a_renewed_certificate_is_shown_on_a_new_connection(lab, clock):
    for run, name in enumerate(["first", "second"], 1):
        certificate, key = (pem.decode() for pem in AUTHORITY.issue_client(name))
        status = {"clientCertificateData": certificate, "clientKeyData": key}
        (lab.folder / f"{run}.sh").write_text(printing(**status, expirationTimestamp="2000-01-01T00:00:00Z"))
    api = lab.api(await lab.serve(), Script(lab, "sh $RUN.sh").user)
    assert (await seen(api))["client"] == "first"
    clock.ahead = 60
    assert (await seen(api))["client"] == "second"


async def test_short_lived_tokens_are_renewed_once_for_all_the_401s(lab, clock):
    refused = set()
    api = lab.api(await lab.serve(refusing(refused)), Script(lab, printing()).user)
    for run in range(1, 6):
        assert await asyncio.gather(*(token_of(api) for _ in range(5))) == [f"t{run}"] * 5
        refused.add(f"t{run}")
        clock.ahead += 60


@pytest.mark.parametrize("failure", [Unauthorized, CredentialError])
async def test_a_plugin_that_does_not_help_is_run_ever_more_rarely(lab, clock, failure):
    script = Script(lab, printing() if failure is Unauthorized else "exit 1")
    api = lab.api(await lab.serve(refusing(None)), script.user)
    ran_at = []
    for clock.ahead in range(0, 3600, 20):
        before = script.runs
        with pytest.raises(failure):
            await seen(api)
        ran_at += [clock.ahead] * (script.runs > before)
    assert ran_at == pytest.approx([0, 40, 100, 220, 460, 940, 1840, 2740], abs=20)


async def test_a_failed_renewal_for_one_cluster_leaves_the_other_its_token(lab):
    script = Script(lab, "[ $RUN = 1 ] || exit 1\n" + printing())
    with pytest.raises(CredentialError):
        await seen(lab.api(await lab.serve(refusing(None)), script.user))
    assert await token_of(lab.api(await lab.serve(), script.user)) == "t1"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (r"printf '\033[31mSSO session\nexpired' >&2; exit 3", "exit code 3: SSO session expired$"),
        ("echo s3cret", "no ExecCredential"),
        (printing(V1BETA1, token="s3cret"), "speaks client.authentication.k8s.io/v1beta1"),
        (printing(clientKeyData="s3cret"), "neither a token nor both"),
        (printing(token="s3cret", expirationTimestamp="soon"), "expirationTimestamp"),
        ("exec yes s3cret", "more than 1 MiB"),
    ],
)
async def test_a_plugins_failure_is_explained_without_its_output(lab, code, cause):
    with pytest.raises(CredentialError, match=f"^login plugin login: .*{cause}") as raised:
        await seen(lab.api(await lab.serve(), Script(lab, code).user))
    assert "s3cret" not in str(raised.value)


async def test_a_missing_plugin_shows_its_install_hint(lab):
    user = {"exec": {"apiVersion": V1, "command": "kubebraid-absent", "installHint": "Ask for\nthe tool."}}
    with pytest.raises(CredentialError, match=r"kubebraid-absent is not installed\. Ask for the tool"):
        await seen(lab.api(await lab.serve(), user))


@pytest.mark.parametrize("end", ["timeout", "close"])
async def test_a_hanging_plugin_is_killed_with_its_children(lab, monkeypatch, end):
    monkeypatch.setattr(plugins, "RUN_TIMEOUT", 1 if end == "timeout" else 60)
    child = lab.folder / "child"
    api = lab.api(
        await lab.serve(), Script(lab, "echo Visit us >&2; sleep 60 & echo $! > c; mv c child; wait").user
    )
    request = asyncio.create_task(seen(api))
    await until(child.exists)
    if end == "close":
        await api.close()
    with pytest.raises(Unreachable, match="no answer in 1 s: Visit us" if end == "timeout" else "dropped"):
        await request
    await until(lambda: not running(int(child.read_text())))


async def test_a_browser_that_a_plugin_opened_is_neither_awaited_nor_killed(lab):
    assert await token_of(
        lab.api(await lab.serve(), Script(lab, "sleep 60 & echo $! > child\n" + printing()).user)
    )
    browser = int((lab.folder / "child").read_text())
    assert running(browser)
    psutil.Process(browser).kill()


async def test_a_login_goes_on_after_the_request_that_began_it_gave_up(lab):
    script = Script(lab, "while [ ! -e done ]; do sleep 0.02; done\n" + printing())
    api = lab.api(await lab.serve(), script.user)
    with pytest.raises(CredentialError, match="still waiting"):
        await seen(api, timeout=0.1)
    await api.reset()
    (lab.folder / "done").touch()
    assert await token_of(api) == "t1"


async def test_plugins_run_one_at_a_time(lab):
    cluster = await lab.serve()
    code = "mkdir lock || exit 1; sleep 0.05; rmdir lock\n" + printing()
    apis = [lab.api(cluster, Script(lab, code, f"login{n}").user) for n in range(4)]
    assert await asyncio.gather(*map(token_of, apis)) == ["t1"] * 4


async def test_many_hanging_logins_cost_a_healthy_one_a_single_turn(lab, monkeypatch, caplog):
    monkeypatch.setattr(plugins, "TURN", 0.5)
    cluster = await lab.serve()
    hanging = Script(lab, "echo Enter code 42 >&2; exec sleep 60", "sso")
    stuck = [lab.api(cluster, {"exec": hanging.user["exec"] | {"args": [str(n)]}}) for n in range(20)]
    requests = asyncio.gather(*map(seen, stuck), return_exceptions=True)
    await until(lambda: hanging.runs)
    assert await token_of(lab.api(cluster, {"token": "plain"})) == "plain"
    assert await token_of(lab.api(cluster, Script(lab, printing()).user)) == "t1"
    assert hanging.runs <= 3
    await until(lambda: "Enter code 42" in caplog.text)
    await asyncio.gather(*(api.close() for api in stuck))
    assert {type(each) for each in await requests} == {Unreachable}
