//! A drop-in replacement for the Apache Kafka broker, thread-per-core on io_uring.
