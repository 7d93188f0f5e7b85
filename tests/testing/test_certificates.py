import ssl
from contextlib import suppress
from datetime import timedelta

import pytest
from cryptography import x509

from kubebraid.client.certificates import Authority

HOSTS = ["localhost", "127.0.0.1", "::1", "bücher.example"]


def handshake(folder, trusted, server_pair, client_pair, host):
    """Mutual TLS in memory, as strict as Python 3.13. Gives the client's subject as the server sees it."""
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()

    def context(protocol, pair):
        (folder / "pair.pem").write_bytes(b"".join(pair))
        context = ssl.SSLContext(protocol)
        context.load_cert_chain(folder / "pair.pem")
        context.load_verify_locations(cadata=trusted.cert_pem.decode())
        context.verify_mode = ssl.CERT_REQUIRED
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    client = context(ssl.PROTOCOL_TLS_CLIENT, client_pair).wrap_bio(down, up, server_hostname=host)
    server = context(ssl.PROTOCOL_TLS_SERVER, server_pair).wrap_bio(up, down, server_side=True)
    for side in (client, server) * 3:
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return [value for [(_, value)] in server.getpeercert()["subject"]]


@pytest.mark.parametrize("host", HOSTS)
def test_a_reloaded_authority_issues_certificates_that_pass_strict_verification(tmp_path, host):
    original = Authority.create("test")
    reloaded = Authority(original.cert_pem, original.key_pem)
    pairs = reloaded.issue_server(HOSTS), reloaded.issue_client("pat", ["ops"])
    assert handshake(tmp_path, original, *pairs, host) == ["ops", "pat"]


def test_a_certificate_serves_only_its_hosts_and_its_purpose(tmp_path):
    authority = Authority.create("test")
    server, client = authority.issue_server(["localhost"]), authority.issue_client("pat")
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        handshake(tmp_path, authority, server, client, "127.0.0.1")
    with pytest.raises(ssl.SSLCertVerificationError, match="purpose"):
        handshake(tmp_path, authority, server, server, "localhost")


def test_a_server_certificate_is_short_lived_enough_for_macos():
    certificate = x509.load_pem_x509_certificate(Authority.create("test").issue_server(HOSTS)[0])
    assert certificate.not_valid_after_utc - certificate.not_valid_before_utc < timedelta(days=825)


def test_an_authority_refuses_the_key_of_another():
    with pytest.raises(ValueError, match="does not belong"):
        Authority(Authority.create("one").cert_pem, Authority.create("other").key_pem)
