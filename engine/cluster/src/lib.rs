//! Metadata, the controller, the Raft quorum and the partition leader, as synchronous state machines.
