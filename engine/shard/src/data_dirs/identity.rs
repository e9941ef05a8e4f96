//! `ringmill.identity`: whose a data directory is.
//!
//! Lines of `key=value`: `version` (1), `node.id`, `directory.id`, `cluster.id` once the cluster is founded, and last
//! `crc32c`, the checksum of all the text before it in eight hexadecimal digits.
//!
//! Its version is that of the whole directory. A release raises it, durably, before it writes anything there that an
//! earlier one would misread. So every version keeps the name, UTF-8 and the line `version=N`.

use std::fmt::Write;

use ringmill_wire::{BrokerId, ClusterId, DirectoryId};

/// The file's name.
pub const FILE: &str = "ringmill.identity";
const VERSION: u32 = 1;

/// What the file says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The node that uses the directory.
    pub node: BrokerId,
    /// The directory's own id.
    pub directory: DirectoryId,
    /// The cluster, once the node has joined one.
    pub cluster: Option<ClusterId>,
}

/// Why the file says nothing.
#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// It is not as it was written.
    Damaged,
    /// A later release wrote it, in this version.
    NewerVersion(u32),
}

impl Identity {
    /// The file's text.
    pub fn encode(&self) -> String {
        let mut text = format!("version={VERSION}\nnode.id={}\ndirectory.id={}\n", self.node, self.directory);
        self.cluster.iter().for_each(|cluster| _ = writeln!(text, "cluster.id={cluster}"));
        let crc = crc32c::crc32c(text.as_bytes());
        format!("{text}crc32c={crc:08x}\n")
    }

    /// Reads the file's bytes.
    pub fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        let text = str::from_utf8(bytes).map_err(|_| Unreadable::Damaged)?;
        let value = |key: &str| text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        if let Some(version) = value("version").and_then(|text| text.parse().ok()).filter(|version| *version > VERSION)
        {
            return Err(Unreadable::NewerVersion(version));
        }
        let parsed = || {
            let (node, directory) = (BrokerId(value("node.id")?.parse().ok()?), value("directory.id")?.parse().ok()?);
            Some(Self { node, directory, cluster: value("cluster.id").and_then(|text| text.parse().ok()) })
        };
        parsed().filter(|identity| identity.encode() == text).ok_or(Unreadable::Damaged)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &str = "version=1\nnode.id=7\ndirectory.id=AAAAAAAAQACAAAAAAAAAAg\ncluster.id=MkU3OEVBNTcwNTJENDM2Qg\ncrc32c=e7dad144\n";

    #[test]
    fn version_1_stays_readable() {
        let identity = Identity {
            node: BrokerId(7),
            directory: DirectoryId::from_random(2),
            cluster: Some("MkU3OEVBNTcwNTJENDM2Qg".parse().unwrap()),
        };
        assert_eq!(identity.encode(), VERSION_1);
        assert_eq!(Identity::decode(VERSION_1.as_bytes()), Ok(identity));
    }

    #[test]
    fn an_edit_or_a_later_version_is_not_misread() {
        let decode = |from, to| Identity::decode(VERSION_1.replace(from, to).as_bytes());
        assert_eq!(decode("node.id=7", "node.id=8"), Err(Unreadable::Damaged));
        assert_eq!(decode("cluster.id", "cluster.ie"), Err(Unreadable::Damaged));
        assert_eq!(decode("version=1", "version=2"), Err(Unreadable::NewerVersion(2)));
        assert_eq!(Identity::decode(b""), Err(Unreadable::Damaged));
    }
}
