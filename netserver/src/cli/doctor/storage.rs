//! What the facts about the data directories mean for a broker.

use std::io::ErrorKind;

use indicatif::HumanBytes;

use super::facts::{Directory, Mount};
use super::judgement::Check;

/// Twice the largest share that the default reserve takes.
const LEAST_FREE_PERCENT: u64 = 10;

/// An option, what it does to a broker, and the option that undoes it.
const HARMFUL_OPTIONS: [(&str, &str, &str); 4] = [
    ("sync", "every append waits for the disk", "async"),
    ("nobarrier", "synced records can be lost with the power", "barrier"),
    ("barrier=0", "synced records can be lost with the power", "barrier=1"),
    ("discard", "deleting a segment can hold up syncs", "nodiscard"),
];

pub(super) fn judge(directories: &[Directory], reserve_bytes: Option<u64>) -> Vec<Check> {
    // A node that has run before starts with the directories that work.
    let has_run = directories.iter().any(|directory| directory.has_identity && directory.access.is_ok());
    let mut checks = Vec::new();
    for (place, directory) in directories.iter().enumerate() {
        checks.push(access(directory, has_run));
        match &directory.mount {
            Some(mount) => {
                checks.push(file_system(directory, mount, &directories[..place]));
                checks.extend(mount_options(directory, mount));
            }
            None => {
                checks.push(Check::unknown(
                    "file_system",
                    format_args!("{} is on no known mount", directory.path.display()),
                ));
            }
        }
        checks.push(free_space(directory, reserve_bytes));
    }
    checks
}

fn access(directory: &Directory, can_do_without: bool) -> Check {
    const SUBJECT: &str = "directory";
    let (path, existing) = (directory.path.display(), directory.existing.display());
    let error = match &directory.access {
        Ok(()) if directory.path == directory.existing => {
            return Check::ok(SUBJECT, format_args!("{path} is writable"));
        }
        Ok(()) => return Check::ok(SUBJECT, format_args!("{path} is missing, and a start can create it")),
        Err(error) => error,
    };
    let cure = match error.kind() {
        ErrorKind::PermissionDenied => {
            format!("check as the user that the broker runs as, or create {path} and give it to that user with chown")
        }
        ErrorKind::ReadOnlyFilesystem => "look for errors in the kernel's log, and mount it read-write".to_owned(),
        _ => "correct log.dirs".to_owned(),
    };
    let finding = format!("{path} is unusable, as nothing can be created in {existing}: {error}");
    if can_do_without { Check::warn(SUBJECT, finding, cure) } else { Check::fail(SUBJECT, finding, cure) }
}

fn file_system(directory: &Directory, mount: &Mount, earlier: &[Directory]) -> Check {
    const SUBJECT: &str = "file_system";
    let found = format!("{} is on {}, mounted at {}", directory.path.display(), mount.kind, mount.point.display());
    let drawback = match mount.kind.split('.').next().unwrap_or_default() {
        "ext4" | "xfs" => None,
        "tmpfs" | "ramfs" => Some("which loses every record at a reboot"),
        "overlay" => Some("which goes with its container"),
        "nfs" | "nfs4" | "cifs" | "smb3" | "9p" | "ceph" | "virtiofs" | "fuse" | "fuseblk" => {
            Some("whose locks and syncs depend on another machine or process")
        }
        "btrfs" | "zfs" | "bcachefs" => Some("which copies on write, so syncs cost more and deleting needs free space"),
        _ => Some("which Ringmill is not made for"),
    };
    let shares = |other: &&Directory| other.mount.as_ref().is_some_and(|other| other.device == mount.device);
    match (drawback, earlier.iter().find(shares)) {
        (Some(drawback), _) => {
            Check::warn(SUBJECT, format_args!("{found}, {drawback}"), "put log.dirs on a local disk with ext4 or XFS")
        }
        (None, Some(other)) => Check::warn(
            SUBJECT,
            format_args!("{found}, as {} is, so they fill and fail together", other.path.display()),
            "give each directory in log.dirs a disk of its own, and check that each is mounted",
        ),
        (None, None) => Check::ok(SUBJECT, found),
    }
}

fn mount_options(directory: &Directory, mount: &Mount) -> Vec<Check> {
    const SUBJECT: &str = "mount_options";
    let (path, has) = (directory.path.display(), |wanted: &str| mount.options.iter().any(|option| option == wanted));
    let strict =
        (!has("noatime") && !has("relatime")).then_some(("strictatime", "every read causes a write", "noatime"));
    let advise = |(option, harm, remedy): (&str, &str, &str)| {
        let trim = if option == "discard" { ", and run `systemctl enable --now fstrim.timer`" } else { "" };
        let cure = format!("mount {} with {remedy} in place of {option}, in /etc/fstab{trim}", mount.point.display());
        Check::warn(SUBJECT, format_args!("{path} is mounted with {option}, so {harm}"), cure)
    };
    let checks: Vec<_> =
        HARMFUL_OPTIONS.into_iter().filter(|(option, ..)| has(option)).chain(strict).map(advise).collect();
    if checks.is_empty() { vec![Check::ok(SUBJECT, format_args!("{path} has none that harms"))] } else { checks }
}

/// A broker starts on a full disk, so this never fails.
fn free_space(directory: &Directory, reserve_bytes: Option<u64>) -> Check {
    const SUBJECT: &str = "free_space";
    let path = directory.path.display();
    let Some((free, total)) = directory.space else {
        return Check::unknown(SUBJECT, format_args!("the file system of {path} does not tell its size"));
    };
    let finding = format!("{path} has {} free of {}", HumanBytes(free), HumanBytes(total));
    let cure = "lower retention.ms or retention.bytes, move replicas away, or add a disk";
    if reserve_bytes.is_some_and(|reserve| free < reserve) {
        Check::warn(SUBJECT, format_args!("{finding}, under ringmill.disk.reserve.bytes, so produce is refused"), cure)
    } else if free < total / 100 * LEAST_FREE_PERCENT {
        Check::warn(SUBJECT, format_args!("{finding}, which is under {LEAST_FREE_PERCENT}%"), cure)
    } else {
        Check::ok(SUBJECT, finding)
    }
}
