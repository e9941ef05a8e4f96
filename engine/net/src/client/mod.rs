//! The one small Kafka client: a connection to one broker, and the everyday operations on it.
//!
//! It runs on any [`ByteStream`], so on a shard, in the simulation and on tokio alike. It has no clock, and so no
//! timeouts and no retries: race a call against a timer of your own.
//!
//! ```no_run
//! use ringmill_net::client::{ClientError, Connection, Options};
//! use ringmill_wire::batch::BatchBuilder;
//!
//! async fn greet() -> Result<(), ClientError> {
//!     let stream = tokio::net::TcpStream::connect("127.0.0.1:9092").await?;
//!     let mut broker = Connection::open(stream, Options::default()).await?;
//!     let topic = broker.topic("greetings").await?;
//!     let batch = BatchBuilder::default().push(1_000, None, Some(b"hello")).finish();
//!     broker.produce(&topic, 0, batch.freeze()).await?;
//!     println!("{:?}", broker.read_partition(&topic, 0).await?);
//!     Ok(())
//! }
//! ```

mod connection;
mod error;
mod login;
mod operations;
mod records;
pub mod requests;
mod stream;
#[cfg(test)]
mod tests;

pub use connection::{Connection, Options, Pending};
pub use error::ClientError;
pub use login::introduce;
pub use operations::Producer;
pub use records::{FetchedRecord, unpack};
pub use requests::Topic;
pub use stream::ByteStream;
