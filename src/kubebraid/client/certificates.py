"""A private certificate authority, for servers and clients that share a kubeconfig."""

import ipaddress
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

AUTHORITY_LIFETIME = timedelta(days=3650)
# Apple's verifier refuses a server certificate that lasts over 825 days, whoever signed it.
CERTIFICATE_LIFETIME = timedelta(days=820)
# Certificates start in the past, for peers whose clocks run behind.
CLOCK_SKEW = timedelta(days=1)


class Authority:
    """Issues certificates, as `(cert_pem, key_pem)`, that pass strict RFC 5280 verification."""

    def __init__(self, cert_pem: bytes, key_pem: bytes) -> None:
        self.cert_pem = cert_pem
        self.key_pem = key_pem
        self._certificate = x509.load_pem_x509_certificate(cert_pem)
        key = serialization.load_pem_private_key(key_pem, password=None)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise ValueError("the authority's key is not an elliptic-curve key")
        if key.public_key() != self._certificate.public_key():
            raise ValueError("the authority's key does not belong to its certificate")
        self._key = key

    @classmethod
    def create(cls, name: str) -> Self:
        key = ec.generate_private_key(ec.SECP256R1())
        subject = _subject(name)
        certificate = _draft(subject, key, authority=True).issuer_name(subject).sign(key, hashes.SHA256())
        return cls(*_pem(certificate, key))

    def issue_server(self, hosts: Iterable[str]) -> tuple[bytes, bytes]:
        """For a server reached by any of `hosts`: DNS names or IP addresses."""
        names = [_alternative_name(host) for host in dict.fromkeys(hosts)]
        if not names:
            raise ValueError("a server certificate needs at least one host")
        # The unit keeps the subject apart from any authority's, which would read as self-signed.
        return self._issue(
            x509.Name([x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, "server")]),
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
            x509.SubjectAlternativeName(names),
        )

    def issue_client(self, user: str, groups: Iterable[str] = ()) -> tuple[bytes, bytes]:
        """For a client that an API server will know as `user`, a member of `groups`."""
        return self._issue(_subject(user, groups), x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]))

    def _issue(self, subject: x509.Name, *extensions: x509.ExtensionType) -> tuple[bytes, bytes]:
        key = ec.generate_private_key(ec.SECP256R1())
        draft = _draft(subject, key, authority=False).issuer_name(self._certificate.subject)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        for extension in (issuer, *extensions):
            draft = draft.add_extension(extension, critical=False)
        return _pem(draft.sign(self._key, hashes.SHA256()), key)


def _draft(subject: x509.Name, key: ec.EllipticCurvePrivateKey, authority: bool) -> x509.CertificateBuilder:
    start = datetime.now(UTC) - CLOCK_SKEW
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=authority,
        crl_sign=authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + (AUTHORITY_LIFETIME if authority else CERTIFICATE_LIFETIME))
        .add_extension(x509.BasicConstraints(ca=authority, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _subject(name: str, groups: Iterable[str] = ()) -> x509.Name:
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())


def _pem(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> tuple[bytes, bytes]:
    pem = serialization.Encoding.PEM
    # Not PKCS #8: kube-apiserver reads an EC service-account key in this form alone.
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return certificate.public_bytes(pem), key.private_bytes(pem, form, serialization.NoEncryption())
