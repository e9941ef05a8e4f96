//! Keys, certificates and SASL mechanisms, for either end of a Kafka connection.
//!
//! It turns settings into what a handshake needs, and tokens into answers. It also makes strangers' text safe to
//! show. It must never know of Kafka connections, shards or ACLs.

mod client;
mod file;
pub mod sasl;
mod secret;
pub mod text;
pub mod tls;

pub use client::ClientSecurity;
pub use file::{ReadFile, check_file_length, read_file};
pub use secret::is_same_secret;
