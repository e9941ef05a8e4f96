//! `ringmill.clean-stop`: every log of the last run was whole and durable when it ended.
//!
//! Lines of `key=value`: `version` (1), `directory.id`, `broker.epoch`, and last `crc32c`, as in the identity file.
//! One that is damaged counts as none, which is always safe.

use ringmill_cluster::BrokerEpoch;
use ringmill_wire::DirectoryId;

pub(super) const FILE: &str = "ringmill.clean-stop";
const VERSION: u32 = 1;

pub(super) fn encode(directory: DirectoryId, epoch: BrokerEpoch) -> String {
    let text = format!("version={VERSION}\ndirectory.id={directory}\nbroker.epoch={}\n", epoch.0);
    let crc = crc32c::crc32c(text.as_bytes());
    format!("{text}crc32c={crc:08x}\n")
}

pub(super) fn decode(bytes: &[u8], directory: DirectoryId) -> Option<BrokerEpoch> {
    let text = str::from_utf8(bytes).ok()?;
    let epoch = BrokerEpoch(text.lines().find_map(|line| line.strip_prefix("broker.epoch="))?.parse().ok()?);
    (encode(directory, epoch) == text).then_some(epoch)
}

/// The version of a whole marker that a later release wrote.
pub(super) fn newer_version(bytes: &[u8]) -> Option<u32> {
    let (text, crc) = str::from_utf8(bytes).ok()?.rsplit_once("crc32c=")?;
    let version = text.lines().next()?.strip_prefix("version=")?.parse().ok()?;
    (version > VERSION && crc == format!("{:08x}\n", crc32c::crc32c(text.as_bytes()))).then_some(version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_marker_of_this_version_and_directory_counts() {
        let (own, other) = (DirectoryId::from_random(2), DirectoryId::from_random(3));
        let text = encode(own, BrokerEpoch(41));
        assert_eq!(decode(text.as_bytes(), own), Some(BrokerEpoch(41)));
        assert_eq!(decode(text.as_bytes(), other), None);
        assert_eq!(decode(text.replace("epoch=41", "epoch=42").as_bytes(), own), None);
        assert_eq!(decode(text.replace("version=1", "version=2").as_bytes(), own), None);
        (0..text.len()).for_each(|length| assert_eq!(decode(&text.as_bytes()[..length], own), None));
    }

    #[test]
    fn only_its_checksum_tells_a_later_version_from_a_flipped_bit() {
        let (own, later) = (encode(DirectoryId::from_random(2), BrokerEpoch(41)), "version=3\nmore=1\n");
        let whole = format!("{later}crc32c={:08x}\n", crc32c::crc32c(later.as_bytes()));
        assert_eq!(newer_version(whole.as_bytes()), Some(3));
        assert_eq!(newer_version(own.replace("version=1", "version=3").as_bytes()), None);
        assert_eq!(newer_version(own.as_bytes()), None);
    }
}
