//! What requests, changes and idleness cost as shards and partitions multiply. It is counted, and never timed.

mod costs;
mod tally;
mod waking;

use self::costs::{Costs, Row, Size};
use self::tally::{COLUMNS, Tally};

/// Seeds and schedules differ between sizes, and with them how much work is shared or done twice.
const TOLERANCE: f64 = 1.3;

/// Three sizes, of which the second has the first's partitions and the third's shards.
struct Ladder {
    shards: [usize; 2],
    partitions: [usize; 2],
    /// How many requests, and how many changes, each average is over.
    requests: usize,
    changes: usize,
}

impl Ladder {
    fn climb(&self, nodes: usize) {
        let Self { shards: [few, many], partitions: [small, large], requests, changes } = *self;
        let sizes = [(few, small), (many, small), (many, large)];
        let all = sizes.map(|(shards, partitions)| Costs::count(Size { nodes, shards, partitions }, requests, changes));
        print_table(&all);

        let [base, wide, full] = &all;
        assert_eq!(full.of(Row::IdleMinute).of("visits"), 0.0, "idle partitions are visited");
        assert_eq!(full.of(Row::IdleMinute).of("file ops"), 0.0, "idle partitions use the disk");
        assert!(base.of(Row::Produce).0.iter().all(|count| *count > 0.0), "a counter counts nothing");
        for (row, _) in &full.rows {
            // Each shard keeps its own timers and links, and is handed each change of the metadata.
            let (smaller, repeats) = match row {
                Row::Produce | Row::Fetch => (base, requests),
                Row::IdleMinute => (wide, 1),
                Row::ConfigChange | Row::ReplicaMove | Row::IsrChange => (wide, changes),
            };
            let idle_second = smaller.of(Row::IdleMinute).max(full.of(Row::IdleMinute)) / (60 * repeats) as f64;
            for column in COLUMNS {
                let (before, after) = (smaller.of(*row).of(column), full.of(*row).of(column));
                let noise = if column.contains("alloc") {
                    // At any poll, the simulation's maps of tasks and timers may split a node, as their shapes have it.
                    10.0 * idle_second.of(column) + smaller.of(*row).of("polls")
                } else {
                    // Timers drift, so a stretch of time may hold a tick more or less than its share.
                    idle_second.of(column)
                };
                let limit = TOLERANCE * before + noise + 1.0;
                assert!(after <= limit, "{row}: {column} grew from {before:.1} to {after:.1} on {nodes} node(s)");
            }
        }
    }
}

fn print_table(all: &[Costs]) {
    println!("\n| {} node(s) | shards | partitions | {} |", all[0].size.nodes, COLUMNS.join(" | "));
    println!("|---|{}", "--:|".repeat(2 + COLUMNS.len()));
    for (row, _) in &all[0].rows {
        for costs in all {
            let (Size { shards, partitions, .. }, Tally(counts)) = (costs.size, costs.of(*row));
            let cells = counts.map(|count| format!("{count:.*}", usize::from(count < 100.0)));
            println!("| {row} | {shards} | {partitions} | {} |", cells.join(" | "));
        }
    }
}

const QUICK: Ladder = Ladder { shards: [2, 8], partitions: [100, 1500], requests: 200, changes: 10 };
const FULL: Ladder = Ladder { shards: [4, 64], partitions: [1000, 100_000], requests: 1000, changes: 50 };

#[test]
fn a_node_does_no_more_for_having_more_partitions() {
    QUICK.climb(1);
}

#[test]
fn a_cluster_does_no_more_for_having_more_partitions() {
    QUICK.climb(3);
}

#[test]
#[ignore = "it takes minutes"]
fn a_node_of_64_shards_does_no_more_for_having_100_000_partitions() {
    FULL.climb(1);
}

#[test]
#[ignore = "it takes minutes, and gigabytes"]
fn a_cluster_of_64_shard_nodes_does_no_more_for_having_100_000_partitions() {
    FULL.climb(3);
}
