//! A framed Kafka connection, either end.
