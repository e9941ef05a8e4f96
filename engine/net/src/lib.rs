//! A framed Kafka connection, either end.

pub mod client;
