"""TLS settings that accept the servers kubectl accepts."""

import contextlib
import functools
import os
import ssl
from collections.abc import Iterator

from kubebraid.client.errors import CredentialError, Unreachable


@functools.lru_cache(maxsize=64)  # loading the system's authorities takes tens of milliseconds
def client_context(ca_data: bytes, insecure: bool, certificate: bytes, key: bytes) -> ssl.SSLContext:
    # Not create_default_context(): since Python 3.13 it refuses authorities that lack some
    # extensions, as those of many older clusters do.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go trusts an intermediate or a leaf as well
    context.hostname_checks_common_name = False
    if insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif ca_data:
        try:
            context.load_verify_locations(cadata=ca_data.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise Unreachable("the certificate authority holds no valid PEM certificate") from None
    else:
        context.load_default_certs()
    if certificate:
        try:
            with _as_file(certificate) as certificate_file, _as_file(key) as key_file:
                context.load_cert_chain(certificate_file, key_file, password=b"")  # never prompt
        except OSError:  # OpenSSL's own reason is lost behind its complaint that a pipe cannot seek
            raise CredentialError(
                "the client certificate and key are not a matching pair in unencrypted PEM"
            ) from None
    return context


@contextlib.contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """A path that gives `content` once. `ssl` loads keys only from paths, and a pipe keeps them off disk."""
    reader, writer = os.pipe()
    try:
        with os.fdopen(writer, "wb", buffering=0) as pipe:
            os.set_blocking(writer, False)
            if pipe.write(content) != len(content):
                raise CredentialError("the client certificate or key is too large")
        yield f"/dev/fd/{reader}"
    finally:
        os.close(reader)
