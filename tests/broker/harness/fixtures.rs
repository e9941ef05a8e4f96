//! The directories in `tests/fixtures`, which earlier releases wrote.

use std::path::{Path, PathBuf};

use ring::digest::{SHA256, digest};

use super::files;

/// Each with the SHA-256 of its files' listing. No line ever changes or goes.
const FIXTURES: &[(&str, &str)] = &[("0.1.0", "06d26ef082231f323d5f61fd9dcede64c89a4667371461964aa38d31c331f42f")];
const RULE: &str = "a new format adds a fixture, and never replaces one: see tests/fixtures/README.md";

/// Every fixture, oldest first. Each is as it was written.
pub fn all() -> Vec<PathBuf> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures");
    for name in files::names(&top).iter().filter(|name| top.join(name).is_dir()) {
        assert!(FIXTURES.iter().any(|(listed, _)| listed == name), "the fixture {name} is not listed; {RULE}");
    }
    let checked = |(name, written): &(&str, &str)| {
        let fixture = top.join(name);
        let is_intact = fixture.is_dir() && sha256(listing(&fixture).as_bytes()) == *written;
        assert!(is_intact, "the fixture {name} has been changed, so restore it from git; {RULE}");
        fixture
    };
    FIXTURES.iter().map(checked).collect()
}

/// The value of `log.dirs` for a copy of a fixture's node.
pub fn log_dirs(node: &Path) -> String {
    format!("{},{}", node.join("first").display(), node.join("second").display())
}

/// What `sha256sum` prints for the files, in the order of their paths' bytes.
fn listing(fixture: &Path) -> String {
    let contents = files::contents(fixture).into_iter();
    let mut sums: Vec<_> =
        contents.filter_map(|(path, bytes)| Some((path.display().to_string(), sha256(&bytes?)))).collect();
    sums.sort();
    sums.iter().map(|(path, sum)| format!("{sum}  {path}\n")).collect()
}

fn sha256(bytes: &[u8]) -> String {
    digest(&SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
