import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

SCHEDULER_NAME = "scheduler"
"""The host name in every scheduler's certificate."""

SERVER_NAME_PREFIX = "daskgateway-"
"""A client's TLS server name is this prefix and its cluster's name."""

GATEWAY_NAME = "agents.cluster-gateway.invalid"
"""The TLS server name with which agents ask for the gateway's own identity."""

# A cluster's end, not a date, retires its certificates.
_VALIDITY = timedelta(days=3650)
_CLOCK_SKEW = timedelta(days=1)


@dataclass(frozen=True, slots=True)
class KeyPair:
    certificate: str
    key: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Credentials:
    ca: str
    scheduler: KeyPair
    worker: KeyPair
    client: KeyPair
    agent_token: str = field(repr=False)

    def for_driver(self) -> "Credentials":
        """Return the credentials of a job's driver: the client's, with a token of its own."""
        return Credentials(self.ca, self.client, self.client, self.client, _new_token())


def issue_credentials(cluster: str) -> Credentials:
    """Make a CA and the cluster's three certificates. The CA's key is then thrown away."""
    authority = _Authority(f"cluster {cluster}")
    dials, listens = ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH
    return Credentials(
        ca=authority.own_certificate(),
        # gRPC wants to find in the certificate the name by which it is routed.
        scheduler=authority.issue(SCHEDULER_NAME, [dials, listens], SERVER_NAME_PREFIX + cluster),
        worker=authority.issue("worker", [dials, listens]),
        client=authority.issue("client", [dials]),
        agent_token=_new_token(),
    )


def _new_token() -> str:
    return secrets.token_urlsafe(32)


@dataclass(frozen=True, slots=True)
class GatewayIdentity:
    """The certificate by which agents know the gateway. Unlike that for HTTPS, it never changes."""

    ca: str
    server: KeyPair


def issue_gateway_identity() -> GatewayIdentity:
    authority = _Authority("gateway")
    server = authority.issue(GATEWAY_NAME, [ExtendedKeyUsageOID.SERVER_AUTH])
    return GatewayIdentity(authority.own_certificate(), server)


class _Authority:
    def __init__(self, subject: str) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(subject)

    def own_certificate(self) -> str:
        return self._sign(self._describe(self._name, self._key, is_authority=True))

    def issue(self, role: str, purposes: list[x509.ObjectIdentifier], *aliases: str) -> KeyPair:
        names = x509.SubjectAlternativeName(map(x509.DNSName, (role, *aliases)))
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = (
            self._describe(_name(role), key, is_authority=False)
            .add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
            .add_extension(names, critical=False)
        )
        key_text = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        return KeyPair(self._sign(certificate), key_text.decode())

    def _describe(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *, is_authority: bool
    ) -> x509.CertificateBuilder:
        now = datetime.now(UTC)
        usage = x509.KeyUsage(
            digital_signature=True,
            key_cert_sign=is_authority,
            crl_sign=False,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            encipher_only=False,
            decipher_only=False,
        )
        # Python 3.13 verifies strictly, and wants the key usage and both key identifiers.
        own_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        issuer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        return (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - _CLOCK_SKEW)
            .not_valid_after(now + _VALIDITY)
            .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(own_id, critical=False)
            .add_extension(issuer_id, critical=False)
        )

    def _sign(self, builder: x509.CertificateBuilder) -> str:
        certificate = builder.sign(self._key, hashes.SHA256())
        return certificate.public_bytes(serialization.Encoding.PEM).decode()


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
