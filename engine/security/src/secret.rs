//! Comparing secrets.

use ring::digest::{SHA256, digest};
use subtle::ConstantTimeEq;

/// Whether the two are equal. Their hashes are compared, so the time shows neither where they differ nor whether their
/// lengths do.
pub fn is_same_secret(left: &[u8], right: &[u8]) -> bool {
    digest(&SHA256, left).as_ref().ct_eq(digest(&SHA256, right).as_ref()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_the_same_only_as_itself() {
        assert!(is_same_secret(b"secret", b"secret"));
        assert!([&b""[..], b"secre", b"secreT", b"secret\0"].iter().all(|other| !is_same_secret(b"secret", other)));
    }
}
