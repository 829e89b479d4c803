"""A certificate for 127.0.0.1, and the authority that signed it."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


@dataclass(frozen=True)
class Certificates:
    """Files in PEM."""

    authority: Path
    certificate: Path
    key: Path


def make_certificates(folder: Path) -> Certificates:
    signer, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    now, day = datetime.now(UTC), timedelta(days=1)

    def signed(name: str, of: ec.EllipticCurvePrivateKey, use: x509.ExtensionType) -> bytes:
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=authority"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=of.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - day,
            not_valid_after=now + day,
        )
        certificate = builder.add_extension(use, critical=False).sign(signer, SHA256())
        return certificate.public_bytes(Encoding.PEM)

    files = Certificates(folder / "authority.pem", folder / "cert.pem", folder / "key.pem")
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    files.authority.write_bytes(signed("authority", signer, x509.BasicConstraints(True, None)))
    files.certificate.write_bytes(signed("lakelet", key, loopback))
    files.key.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    return files
