//! PKCS#12 stores, and encrypted PKCS#8 keys, which use the same ciphers.

use p12_keystore::Pkcs12Archive;
use p12_keystore::error::Error;

use super::der::{self, EXPLICIT_0, INTEGER, OBJECT_ID, OCTET_STRING, SEQUENCE, encode};

/// 1.2.840.113549.1.7.1
const DATA: &[u8] = &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 0x01, 0x07, 0x01];
/// 1.2.840.113549.1.12.10.1.2
const SHROUDED_KEY_BAG: &[u8] = &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 0x01, 0x0c, 0x0a, 0x01, 0x02];

/// Why something encrypted stays shut.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Shut {
    Password,
    /// Its cipher is unknown, or deriving its key would take over a million rounds.
    Cipher,
    Damaged,
}

pub(super) fn open(bytes: &[u8], password: Option<&str>) -> Result<Pkcs12Archive, Shut> {
    let parts = der::children(bytes).ok_or(Shut::Damaged)?;
    let [version, content, ..] = parts[..] else { return Err(Shut::Damaged) };
    if version.tag != INTEGER || content.tag != SEQUENCE {
        return Err(Shut::Damaged);
    }
    // As in Java, a store that is opened with no password is read without its checksum, which needs one.
    let kept: Vec<_> = parts.iter().take(if password.is_some() { 3 } else { 2 }).map(|part| part.whole).collect();
    Pkcs12Archive::from_pkcs12(&encode(SEQUENCE, &kept), password.unwrap_or_default()).map_err(|error| match error {
        Error::UnsupportedEncryptionScheme | Error::UnsupportedMacAlgorithm | Error::InvalidParameters => Shut::Cipher,
        Error::MacError(_) => Shut::Password,
        _ if kept.len() == 3 => Shut::Damaged,
        // With no checksum, a wrong password shows only as nonsense.
        _ => Shut::Password,
    })
}

/// The plain PKCS#8 form of an encrypted key.
///
/// The key is put into a store of its own: that parser bounds the work, and it also knows `PBE-SHA1-3DES`, which
/// many keys made for Java have.
pub(super) fn decrypt_key(encrypted: &[u8], password: &str) -> Result<Vec<u8>, Shut> {
    let typed = |id, content: &[u8]| encode(SEQUENCE, &[&encode(OBJECT_ID, &[id]), &encode(EXPLICIT_0, &[content])]);
    let data = |element: &[u8]| typed(DATA, &encode(OCTET_STRING, &[&encode(SEQUENCE, &[element])]));
    der::children(encrypted).filter(|parts| parts.len() == 2).ok_or(Shut::Damaged)?;
    let store = encode(SEQUENCE, &[&encode(INTEGER, &[&[3]]), &data(&data(&typed(SHROUDED_KEY_BAG, encrypted)))]);
    let archive = open(&store, Some(password))?;
    archive.keys.first().map(|bag| bag.key.as_der().to_vec()).ok_or(Shut::Password)
}
