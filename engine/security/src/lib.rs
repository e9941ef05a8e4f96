//! Keys, certificates and SASL mechanisms, for either end of a Kafka connection.
//!
//! It turns settings into what a handshake needs, and tokens into answers. It must never know of Kafka connections,
//! shards or ACLs.

mod client;
pub mod sasl;
mod secret;
pub mod tls;

pub use client::ClientSecurity;
pub use secret::is_same_secret;

/// Reads a whole file. The caller is on a thread that may block.
pub type ReadFile<'a> = &'a dyn Fn(&std::path::Path) -> std::io::Result<Vec<u8>>;
