//! The controller shard on a simulated disk.
