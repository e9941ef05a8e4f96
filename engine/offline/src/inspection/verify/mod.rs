//! Checks every byte of a log, and tells what the next start would repair from what it could not.

mod basis;
mod findings;
mod indexes;
mod partition;
mod segment;

use std::path::Path;

use ringmill_cluster::log_file::{self, Fault};
use ringmill_log::files::FileKind;
use ringmill_wire::Offset;

use self::basis::{Basis, Surroundings};
pub use self::findings::{Finding, Severity, Totals, Witness};
use self::findings::{Findings, LATER_RELEASE, START_REPAIRS};
use self::partition::PartitionCheck;
use self::segment::{Rules, Tail};
use super::listing::{Listed, Listing, name_of};
use super::scope::{Content, Scope, Target};
use super::side_files::read_whole;

/// Checks everything in `scope`. It holds a window of one segment, or one batch, and never stops at a flaw.
pub fn verify(scope: &Scope, witness: &mut dyn Witness) -> Totals {
    let findings = &mut Findings::new(witness);
    let around = Surroundings::read(&scope.data_dir, findings);
    match &scope.target {
        Target::File { file, content } => one_file(file, *content, &around, findings),
        Target::Partitions { dirs, metadata_log } => {
            metadata_log.iter().for_each(|path| metadata(path, findings));
            for dir in dirs {
                if let Some(mut listing) = findings.read(dir, Listing::read(dir))
                    && let Some(basis) = Basis::read(&around, &mut listing, findings)
                {
                    PartitionCheck::new(&listing, &basis, findings).everything();
                }
            }
        }
    }
    findings.totals
}

/// A segment and its indexes are checked together, whichever of them is named.
fn one_file(file: &Listed, content: Content, around: &Surroundings, findings: &mut Findings<'_>) {
    let dir = file.path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let Some(mut listing) = findings.read(dir, Listing::read(dir)) else { return };
    let is_live = matches!(content, Content::Epochs) || FileKind::parse(&name_of(&file.path)).is_some();
    let Some(basis) = (if is_live { Basis::read(around, &mut listing, findings) } else { Some(Basis::NONE) }) else {
        return;
    };
    let by_itself =
        |base| Rules { base, tail: Tail::AtItsEnd, gaps_below: Offset(i64::MAX), tail_may_have_gaps: false };
    let mut check = PartitionCheck::new(&listing, &basis, findings);
    match content {
        Content::Epochs => check.read_epochs(),
        Content::Batches => _ = check.scan(file, by_itself(None), &mut []),
        Content::Numbered(FileKind::Snapshot, offset) => check.snapshot(offset, file),
        Content::Numbered(FileKind::Log, base) if !is_live => _ = check.scan(file, by_itself(Some(base)), &mut []),
        Content::Numbered(_, base) => match listing.get(FileKind::Log, base).filter(|_| is_live) {
            Some(segment) => _ = check.segment(base, segment),
            None => {
                let (problem, cure) =
                    ("it has no segment to be held against", "put it beside its .log, under its own name");
                findings.add(Severity::Unreadable, &file.path, None, problem, cure);
            }
        },
    }
}

fn metadata(path: &Path, findings: &mut Findings<'_>) {
    // A node that has no vote yet has the directory alone.
    let Some(bytes) = path.is_file().then(|| findings.read(path, read_whole(path))).flatten() else { return };
    match log_file::parse(&bytes) {
        Ok(layout) if layout.tail.length < bytes.len() => {
            let problem = format!("a torn tail of {} bytes", bytes.len() - layout.tail.length);
            findings.add(Severity::Repairable, path, Some(layout.tail.length as u64), problem, START_REPAIRS);
        }
        Ok(_) => {}
        Err(Fault::Damaged(damage)) => {
            let cure = "if most voters are sound, empty this node's log.dirs and replace its vote. \
                A sole voter needs a backup";
            findings.damage(path, damage.to_string(), cure);
        }
        Err(Fault::Unknown(error)) => findings.add(Severity::Unreadable, path, None, error.to_string(), LATER_RELEASE),
    }
}
