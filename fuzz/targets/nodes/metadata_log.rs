//! The metadata log's file, and the checkpoint, entries and records in it.

use std::time::Duration;

use ringmill_cluster::{Image, Member, StoppedVoter, log_file};
use ringmill_fuzz::{SEPARATOR, pieces};

use crate::quorum::{Node, converse, options, questions};

/// An input is a byte's place in the file and a mask to damage it with, and then the payloads of the frames.
pub fn check(input: &[u8]) {
    let [block, within, mask, payloads @ ..] = input else { return };
    let payloads: Vec<_> = pieces(payloads, SEPARATOR).take(20).collect();
    let (checkpoint, appends) = payloads.split_first().expect("there is always a piece");
    if *mask != 0 {
        let place = usize::from(block & 7) * log_file::BLOCK_BYTES + usize::from(*within);
        return check_file(checkpoint, appends, place, *mask, block & 8 != 0);
    }

    if let Ok(voter) = StoppedVoter::read(checkpoint, appends) {
        let mut rebuilt = Image::default();
        voter.records().iter().for_each(|record| rebuilt.apply(record).expect("a snapshot can be read back"));
        _ = voter.rebuilt(voter.records());
    }
    if let Ok(member) = Member::restore(Duration::ZERO, options(0), checkpoint, appends) {
        Node::new(member).tick();
    }
}

/// Damage may lose what was not synced, and never changes what is read.
fn check_file(checkpoint: &[u8], appends: &[&[u8]], place: usize, mask: u8, is_cut: bool) {
    let (mut file, mut tail) = log_file::new_file(checkpoint);
    for append in appends {
        let (frame, next) = tail.frame(append);
        file.extend(frame);
        tail = next;
    }
    match file.get_mut(place) {
        Some(_) if is_cut => file.truncate(place),
        Some(byte) => *byte ^= mask,
        None => {}
    }
    let Ok(layout) = log_file::parse(&file) else { return };
    assert_eq!(&file[layout.checkpoint], checkpoint);
    assert!(appends.starts_with(&layout.appends.into_iter().map(|range| &file[range]).collect::<Vec<_>>()));
}

pub fn seeds() -> Vec<Vec<u8>> {
    let questions = questions();
    let stored = |count| {
        let [(voter, _), _] = converse(0, &questions[..count]);
        let stopped = StoppedVoter::read(&voter.stored[0], &voter.stored[1..]).expect("it was just written");
        let compacted = stopped.rebuilt(stopped.records()).expect("the records are a snapshot");
        [voter.stored.join(SEPARATOR), compacted].map(|payloads| [&[0, 0, 0], &payloads[..]].concat())
    };
    let damaged = [&[3, 5, 1], &[&b"checkpoint"[..], b"append"].join(SEPARATOR)[..]].concat();
    [0, 3, questions.len() - 5, questions.len()].into_iter().flat_map(stored).chain([damaged]).collect()
}
