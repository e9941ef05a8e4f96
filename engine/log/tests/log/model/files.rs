//! The files that a fresh replay of the batches gives, by Kafka's rules.

use std::collections::BTreeMap;

use bytes::BufMut;
use ringmill_log::batch::ValidBatch;
use ringmill_rt::sim::SimMachine;

use super::Model;
use crate::rig::{files, name, offsets_of};

impl Model {
    /// Accounts for every file of a log that was just closed.
    pub fn check_files(&self, machine: &SimMachine, index_interval_bytes: u32) {
        let (mut files, bases, end) = (files(machine), offsets_of(machine, "log"), self.end().0);
        let mut take = |name: &str| files.remove(name).unwrap_or_else(|| panic!("{name} is missing"));
        assert_eq!(bases[0], 0);
        for (&base, &next) in bases.iter().zip(bases[1..].iter().chain([&end])) {
            let within = |batch: &&ValidBatch| (base..next).contains(&batch.header().base_offset.0);
            let batches: Vec<_> = self.batches.iter().filter(within).collect();
            let bytes: Vec<_> = batches.iter().map(|batch| batch.as_bytes()).collect();
            assert!(take(&name(base, "log")) == bytes.concat(), "segment {base} has other bytes");
            let (offsets, times) = (take(&name(base, "index")), take(&name(base, "timeindex")));
            check_indexes(base, &batches, index_interval_bytes as usize, &offsets, &times);
        }

        let snapshots = offsets_of(machine, "snapshot");
        assert!(bases[1..].iter().chain([&end]).all(|at| *at == 0 || snapshots.contains(at)), "{snapshots:?}");
        assert!(snapshots.len() <= bases.len(), "snapshots pile up: {snapshots:?}");
        for offset in snapshots {
            assert!(offset <= end, "snapshot {offset} lies past the end");
            assert_eq!(take(&name(offset, "snapshot")), self.snapshot(offset), "snapshot {offset}");
        }
        assert_eq!(String::from_utf8_lossy(&take("leader-epoch-checkpoint")), self.leader_epoch_checkpoint());
        take("partition.metadata");
        let may_stay =
            ["recovery-point", "recovery-point.tmp", "leader-epoch-checkpoint.tmp", "partition.metadata.tmp"];
        assert!(files.keys().all(|name| may_stay.contains(&name.as_str())), "{:?}", files.keys());
    }

    fn snapshot(&self, offset: i64) -> Vec<u8> {
        let counts = self.headers().filter(|header| header.has_producer_id() && header.base_offset.0 < offset);
        let last: BTreeMap<_, _> = counts.map(|header| (header.producer_id, header)).collect();
        let mut body = (last.len() as u32).to_be_bytes().to_vec();
        for header in last.values() {
            body.put_i64(header.producer_id.0);
            body.put_i16(header.producer_epoch);
            body.put_i32(header.last_sequence());
            body.put_i64(header.last_offset().0);
            body.put_i32(header.last_offset_delta);
            body.put_i64(header.max_timestamp);
            body.put_bytes(0xff, 12);
        }
        [&[0, 1][..], &crc32c::crc32c(&body).to_be_bytes(), &body].concat()
    }

    fn leader_epoch_checkpoint(&self) -> String {
        let mut starts = BTreeMap::from([(self.epoch, self.end())]);
        starts.extend(self.headers().rev().map(|header| (header.leader_epoch.0, header.base_offset)));
        let lines: String = starts.iter().map(|(epoch, start)| format!("{epoch} {start}\n")).collect();
        format!("0\n{}\n{lines}", starts.len())
    }
}

/// A close adds a time entry that a replay does not, so any entry that is true may be there too.
fn check_indexes(base: i64, batches: &[&ValidBatch], interval: usize, offsets: &[u8], times: &[u8]) {
    let (mut expected_offsets, mut true_times, mut needed_times) = (Vec::new(), Vec::<Vec<u8>>::new(), Vec::new());
    let (mut position, mut indexed_position, mut largest) = (0, 0, -1);
    for header in batches.iter().map(|batch| batch.header()) {
        let relative_offset = (header.last_offset().0 - base) as u32;
        if header.max_timestamp > largest {
            largest = header.max_timestamp;
            true_times.push([&largest.to_be_bytes()[..], &relative_offset.to_be_bytes()].concat());
        }
        if position - indexed_position > interval {
            indexed_position = position;
            expected_offsets.put_u32(relative_offset);
            expected_offsets.put_u32(position as u32);
            needed_times.extend(true_times.last().cloned());
        }
        position += header.size;
    }
    needed_times.extend(true_times.last().cloned());

    assert_eq!(offsets, expected_offsets, "the offset index of segment {base}");
    let times: Vec<_> = times.chunks(12).map(<[u8]>::to_vec).collect();
    assert!(times.is_sorted_by(|a, b| a[..8] < b[..8]), "the times of segment {base} do not rise");
    assert!(times.iter().all(|entry| true_times.binary_search(entry).is_ok()), "segment {base} has a false time");
    assert!(needed_times.iter().all(|entry| times.binary_search(entry).is_ok()), "segment {base} lacks a time");
}
