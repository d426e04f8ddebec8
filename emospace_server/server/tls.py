"""The self-signed TLS certificate for `--lan`. It is created on first use; headsets pin it on pairing."""

import ipaddress
import socket
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from emospace_server.errors import InputError

CERTIFICATE_FILENAME = "certificate.pem"  # holds the private key, then the certificate
CERTIFICATE_LIFETIME = timedelta(days=3650)  # after a renewal, every headset must pair again


def get_lan_addresses() -> list[str]:
    """Return the IPv4 addresses of the active interfaces, except loopback and link-local ones."""
    active = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    entries = [entry for name, group in psutil.net_if_addrs().items() if name in active for entry in group]
    addresses = [ipaddress.ip_address(entry.address) for entry in entries if entry.family == socket.AF_INET]
    return [str(address) for address in addresses if not (address.is_loopback or address.is_link_local)]


def create_ssl_context(data_directory: Path, addresses: list[str]) -> tuple[ssl.SSLContext, str]:
    """Return the server's TLS context and its certificate's SHA-256 fingerprint, in hex.

    If `data_directory` has no certificate, one is created for `addresses` and localhost.
    """
    path = data_directory / CERTIFICATE_FILENAME
    if not path.exists():
        temporary_path = path.with_suffix(".part")
        temporary_path.touch(mode=0o600)
        temporary_path.write_bytes(_create_self_signed_pem(addresses))
        temporary_path.replace(path)
    ssl_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    # A threaded client that reads a TLS 1.3 session ticket while it writes its request can stall.
    ssl_context.num_tickets = 0
    try:
        ssl_context.load_cert_chain(path)
    except ssl.SSLError as error:
        raise InputError(f"{path} is damaged; delete it, then pair each device again") from error
    return ssl_context, x509.load_pem_x509_certificate(path.read_bytes()).fingerprint(hashes.SHA256()).hex()


def _create_self_signed_pem(addresses: list[str]) -> bytes:
    # Every TLS implementation in Unity supports RSA.
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "EmoSpace")])
    ip_names = [
        x509.IPAddress(ipaddress.ip_address(address)) for address in sorted({"127.0.0.1", *addresses})
    ]
    valid_from = datetime.now(UTC) - timedelta(days=1)  # a headset's clock can be behind
    certificate = (
        x509.CertificateBuilder(
            name,
            name,
            key.public_key(),
            x509.random_serial_number(),
            valid_from,
            valid_from + CERTIFICATE_LIFETIME,
        )
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost"), *ip_names]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    encoding = serialization.Encoding.PEM
    key_pem = key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return key_pem + certificate.public_bytes(encoding)
