//! One file of a later release, in either of two directories, keeps every command off both.

use std::fs;

use ringmill_cluster::log_file;

use super::{ENDINGS, broker_on};
use crate::cli::run::ringmill;
use crate::harness::{Broker, files, fixtures, ringmill_only};

/// No format will reach it.
const VERSION: u8 = 250;

/// Makes `file` a later release's, on a node that was ended in each of these ways.
fn assert_refused_untouched(endings: &[&str], file: &str, change: impl Fn(&mut Vec<u8>)) {
    let newest = fixtures::all().pop().unwrap();
    for ending in endings {
        let mut broker = broker_on(&newest.join(ending));
        let data = broker.data();
        // A start would create the locks, and the directory that is new.
        ["first/.lock", "second/.lock"].iter().for_each(|lock| fs::remove_file(data.join(lock)).unwrap());
        broker.set("log.dirs", format!("{},{}", data.join("new").display(), fixtures::log_dirs(&data)));
        files::edit(&data.join(file), &change);

        let cause = format!("{} is newer than this release, and nothing has been changed", data.join(file).display());
        for told in files::assert_untouched(&data, || refusals(&broker)) {
            assert!(told.contains(&cause) && told.contains(&format!("version {VERSION}")), "{told}");
            assert!(told.contains("run the release that wrote it"), "{told}");
        }
    }
}

/// What each command that writes to a data directory says.
fn refusals(broker: &Broker) -> [String; 3] {
    let start = broker.spawn(broker.command()).refusal();
    let paths = [broker.properties(), broker.data().join("first"), broker.data().join("second")];
    let [properties, first, second] = paths.each_ref().map(|path| path.to_str().unwrap());
    [
        format!("{} {}", start.error, start.help),
        ringmill(&["cluster", "recover", properties, "--yes"]).failure(),
        ringmill(&["migrate", first, second]).failure(),
    ]
}

fn later_text(bytes: &mut Vec<u8>) {
    let text = format!("version={VERSION}\nsomething=else\n");
    *bytes = format!("{text}crc32c={:08x}\n", crc32c::crc32c(text.as_bytes())).into_bytes();
}

#[test]
fn a_later_identity_is_refused_untouched() {
    ringmill_only!();
    assert_refused_untouched(&ENDINGS, "first/ringmill.identity", later_text);
    assert_refused_untouched(&ENDINGS, "second/ringmill.identity", later_text);
}

#[test]
fn a_later_mark_of_a_clean_stop_is_refused_untouched() {
    ringmill_only!();
    assert_refused_untouched(&["stopped"], "second/ringmill.clean-stop", later_text);
}

#[test]
fn a_later_metadata_log_is_refused_untouched() {
    ringmill_only!();
    assert_refused_untouched(&ENDINGS, "first/ringmill.metadata/log", |file| {
        file[8] = VERSION;
        let crc = crc32c::crc32c(&file[..17]);
        file[17..21].copy_from_slice(&crc.to_be_bytes());
    });
}

#[test]
fn a_later_entry_at_the_end_of_the_metadata_log_is_refused_untouched() {
    ringmill_only!();
    assert_refused_untouched(&ENDINGS, "first/ringmill.metadata/log", |file| {
        let (frame, _) = log_file::parse(file).unwrap().tail.frame(&[VERSION]);
        file.extend(frame);
    });
}

#[test]
fn a_later_recovery_point_is_refused_untouched() {
    ringmill_only!();
    assert_refused_untouched(&ENDINGS, "second/plain-1/recovery-point", |file| {
        *file = [b"RMRP".as_slice(), &[0, VERSION], b"something else"].concat();
        let crc = crc32c::crc32c(file);
        file.extend(crc.to_be_bytes());
    });
}

#[test]
fn a_flipped_bit_in_a_version_is_not_taken_for_a_later_release() {
    ringmill_only!();
    let mut broker = broker_on(&fixtures::all().pop().unwrap().join("stopped"));
    files::edit(&broker.data().join("second/plain-1/recovery-point"), |file| file[4] ^= 1);
    files::edit(&broker.data().join("second/ringmill.clean-stop"), |file| file["version=".len()] ^= 8);
    broker.boot();
    assert_eq!(broker.client().end_offset(&super::topic(&broker, "plain"), 1), 30);
}
