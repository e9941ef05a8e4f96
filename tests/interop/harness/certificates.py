"""A certificate authority, and stores made with openssl and keytool as Kafka's manual has them."""

from dataclasses import dataclass
from pathlib import Path

from harness.processes import run

STORE_PASSWORD = "store-hunter2"

_HOSTS = "DNS:localhost,IP:127.0.0.1"
_LONG_AGO = ("-startdate", "20200101000000Z", "-enddate", "20200201000000Z")
_KEY_TYPES = {"rsa": ("rsa:2048",), "ec": ("ec", "-pkeyopt", "ec_paramgen_curve:P-256")}
_SIGNING = """\
[ca]
default_ca = authority
[authority]
certificate = "{directory}/authority.crt"
private_key = "{directory}/authority.key"
database = "{directory}/index.txt"
new_certs_dir = "{directory}"
rand_serial = yes
unique_subject = no
default_days = 30
default_md = sha256
copy_extensions = copy
policy = policy
x509_extensions = extensions
[policy]
organizationName = supplied
organizationalUnitName = supplied
commonName = supplied
[extensions]
subjectKeyIdentifier = hash
authorityKeyIdentifier = keyid,issuer
basicConstraints = CA:FALSE
keyUsage = digitalSignature,keyEncipherment
"""


def openssl(*arguments: str | Path, stdin: bytes = b"") -> bytes:
    return run(["openssl", *map(str, arguments)], stdin)


def _keytool(store: Path, *arguments: str | Path) -> None:
    kind = "JKS" if store.suffix == ".jks" else "PKCS12"
    quickly = ["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-noprompt"]
    where = ["-keystore", str(store), "-storetype", kind, "-storepass", STORE_PASSWORD]
    run(["keytool", *map(str, arguments), *quickly, *where])


@dataclass(frozen=True)
class Identity:
    """Two PEM files. The key is not encrypted."""

    key: Path
    certificate: Path

    def as_pkcs12(self, password: str = STORE_PASSWORD) -> Path:
        store = self.key.with_suffix(".p12")
        both = ["-inkey", self.key, "-in", self.certificate]
        openssl("pkcs12", "-export", *map(str, both), "-out", store, "-passout", f"pass:{password}")
        return store

    def as_encrypted_pem(self, for_java: bool = False) -> Path:
        # Java 17 cannot read PBES2, which is what openssl writes by default.
        scheme = ["-v1", "PBE-SHA1-3DES"] if for_java else []
        store = self.key.with_suffix(".pem")
        key = openssl(
            "pkcs8", "-topk8", *scheme, "-in", self.key, "-passout", f"pass:{STORE_PASSWORD}"
        )
        store.write_bytes(key + self.certificate.read_bytes())
        return store


class Authority:
    """All have the same name, so that a client offers a foreign certificate and does not hide it.

    A subject is written as Java shows it: `CN=name,O=organization`.
    """

    def __init__(self, directory: Path) -> None:
        self.certificate = directory / "authority.crt"
        self._directory = directory
        self._signing = directory / "signing.cnf"
        directory.mkdir(parents=True)
        (directory / "index.txt").touch()
        self._signing.write_text(_SIGNING.format(directory=directory))
        key = ("-newkey", *_KEY_TYPES["rsa"], "-nodes", "-keyout", f"{directory}/authority.key")
        about = ("-subj", "/CN=Authority", "-addext", "keyUsage=keyCertSign,cRLSign")
        openssl("req", "-x509", *key, *about, "-out", self.certificate)

    def issue(
        self,
        name: str,
        subject: str,
        *,
        key_type: str = "ec",
        server: bool = False,
        expired: bool = False,
    ) -> Identity:
        key, request = self._directory / f"{name}.key", self._directory / f"{name}.csr"
        about = ["-subj", "/" + "/".join(reversed(subject.split(",")))]
        if server:
            about += ["-addext", f"subjectAltName={_HOSTS}"]
        new_key = ("-newkey", *_KEY_TYPES[key_type], "-nodes")
        openssl("req", "-new", *new_key, "-keyout", key, *about, "-out", request)
        return Identity(key, self._sign(request, *(_LONG_AGO if expired else ())))

    def keytool_keystore(self, file_name: str, subject: str) -> Path:
        """A server's. It is JKS if its name ends so, and otherwise PKCS#12."""
        store = self._directory / file_name
        request = store.with_suffix(".csr")
        own = ("-alias", "localhost", "-keypass", STORE_PASSWORD)
        hosts = ("-ext", f"SAN={_HOSTS}")
        _keytool(store, "-genkeypair", *own, *hosts, "-keyalg", "RSA", "-dname", subject)
        _keytool(store, "-certreq", *own, *hosts, "-file", request)
        self._import_into(store)
        _keytool(store, "-importcert", *own, "-file", self._sign(request))
        return store

    def keytool_truststore(self, file_name: str) -> Path:
        store = self._directory / file_name
        self._import_into(store)
        return store

    def _import_into(self, store: Path) -> None:
        _keytool(store, "-importcert", "-alias", "CARoot", "-file", self.certificate)

    def _sign(self, request: Path, *options: str) -> Path:
        certificate = request.with_suffix(".crt")
        files = ("-in", str(request), "-out", str(certificate))
        openssl("ca", "-batch", "-notext", "-config", self._signing, *files, *options)
        return certificate
