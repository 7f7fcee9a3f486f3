import functools
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from traitlets import Dict, Integer, Unicode

from gateway_server.backends import ClusterConfig
from gateway_server.traits import Size


class YarnClusterConfig(ClusterConfig):
    """`ClusterConfig` for YARN applications."""

    queue = Unicode("default", help="The YARN queue.").tag(config=True, whole_cluster=True)
    localize_files = Dict(
        key_trait=Unicode(),
        help="Files for every container, by the name that they get there. Each is a path on the "
        "gateway's machine, an `hdfs://` URL, a `skein.File` or a dict of its arguments. "
        "`.tar.gz`, `.tgz` and `.zip` are unpacked.",
    ).tag(config=True, admin_only=True)
    scheduler_setup = Unicode(
        help="Bash to run before the scheduler, such as `source environment/bin/activate`."
    ).tag(config=True)
    worker_setup = Unicode(help="Bash to run before each worker.").tag(config=True)
    python = Unicode(
        "python3", help="The Python that runs the launcher, looked up after the set-up."
    ).tag(config=True)
    master_memory = Size(
        "384 MiB", help="Added to `scheduler_memory` for skein's JVM, which shares its container."
    ).tag(config=True)
    max_container_memory = Size(
        None, allow_none=True, help="The queue's maximum allocation. By default YARN is asked."
    ).tag(config=True)
    max_container_cores = Integer(
        None, min=1, allow_none=True, help="The same, in virtual cores."
    ).tag(config=True)

    @functools.cached_property
    def control_credentials(self) -> dict[str, str]:
        """These secure skein's channel to this one cluster. Its containers get them too."""
        return new_control_credentials()


def new_control_credentials() -> dict[str, str]:
    """skein wants one self-signed certificate of this name, for both ends, with a PKCS#8 key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=skein-internal")
    validity = now - timedelta(days=1), now + timedelta(days=3650)
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), *validity
        )
        .add_extension(
            x509.SubjectAlternativeName([x509.DNSName("skein-internal")]), critical=False
        )
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    return {
        "certificate": certificate.public_bytes(pem).decode(),
        "key": key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain).decode(),
    }
