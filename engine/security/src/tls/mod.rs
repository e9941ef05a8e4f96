//! From Kafka's `ssl.*` keys to rustls, for either end of a connection.
//!
//! No session is ever resumed, so each connection is checked against the trust store and the clock of its own time.

mod certificate;
mod client;
mod der;
mod identity;
mod material;
mod pem;
mod pkcs12;
mod rules;
mod server;
mod store;
mod subject;
mod suites;
mod trust;

pub use self::client::ClientTls;
pub use self::material::Material;
pub use self::server::ServerTls;
pub use self::subject::{Subject, SubjectError};
