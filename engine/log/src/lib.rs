//! One Kafka partition on disk: segments, indexes, epochs, producer state and recovery.
