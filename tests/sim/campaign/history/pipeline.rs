//! The check of consume-transform-produce.

use std::collections::BTreeMap;

use super::{Finding, GroupHistory, PartitionHistory, flag};

/// Each copy of the output shows one record for each input below the group's offsets, and none for any other.
pub fn check_outputs(inputs: &[&PartitionHistory], group: &GroupHistory, output: &PartitionHistory) -> Finding {
    let mut owed = BTreeMap::new();
    for (input, partition) in inputs.iter().zip(0..) {
        let offsets = input.copies[0].reading.shown().map(|record| record.offset);
        let consumed = offsets.filter(|offset| offset.0 < group.last_position(partition));
        owed.extend(consumed.map(|offset| ((partition, offset), -1)));
    }
    for copy in &output.copies {
        let mut surplus = owed.clone();
        for input in copy.reading.shown().filter_map(|record| output.sent_as(record)?.input) {
            *surplus.entry(input).or_default() += 1;
        }
        for ((partition, offset), surplus) in surplus {
            let holder = &copy.holder;
            flag!(NotExactlyOnce if surplus != 0, "{holder} is out by {surplus} for {offset} of partition {partition}");
        }
    }
    Ok(())
}
