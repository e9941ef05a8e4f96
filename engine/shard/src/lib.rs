//! What runs on a core: hosted partitions, waiting requests, and the controller shard.
