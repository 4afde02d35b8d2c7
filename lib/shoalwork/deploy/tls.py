"""A TLS key that exists for one cluster only, so that no other program can run code on it."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from distributed import Security


def throwaway_security(folder: Path | None = None) -> Security:
    """Return a Dask `Security` with a new self-signed key, shared by the client, the scheduler and the workers.

    It is like `Security.temporary`, but on an elliptic curve: finding an RSA key takes up to half a second.
    Given a private `folder`, the key is kept in files there, for workers on other machines.
    """
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "shoalwork")])
    now = datetime.now(UTC)
    unsigned = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now - timedelta(days=1), now + timedelta(days=365)
    )
    pem = serialization.Encoding.PEM
    certificate = unsigned.sign(key, hashes.SHA256()).public_bytes(pem).decode()
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()
    if folder:
        (folder / "cert.pem").write_text(certificate)
        (folder / "key.pem").write_text(secret)
        certificate, secret = str(folder / "cert.pem"), str(folder / "key.pem")
    roles = ("client", "scheduler", "worker")
    return Security(
        require_encryption=True,
        tls_ca_file=certificate,
        **{f"tls_{role}_cert": certificate for role in roles},
        **{f"tls_{role}_key": secret for role in roles},
    )
