//! Opening connections: the TLS handshake, the login, and the choice of versions.

use std::ops::RangeInclusive;
use std::path::Path;

use ringmill_net::Transport;
use ringmill_net::client::{Connection, Options};
use ringmill_security::{ClientSecurity, read_file};
use ringmill_wire::Api;
use ringmill_wire::messages::{FetchRequest, ProduceRequest};
use tokio::net::TcpStream;

use super::clock;
use super::error::{Fault, LoadError};
use super::fields::CLIENT_ID;
use super::socket::Socket;

/// These are flexible and name topics by name. Kafka has served them since 2.8.
const PRODUCE_VERSIONS: RangeInclusive<i16> = 9..=12;
pub(super) const FETCH_VERSION: i16 = 12;
/// The share of a login's session for which its connection is used. The rest is for the requests in flight.
const USED_SESSION: f64 = 0.75;

/// A connection for anything but load.
pub(super) type Broker = Connection<Transport<TcpStream>>;

/// A connection that is ready for load.
pub(super) struct Opened {
    pub stream: Socket,
    pub produce_version: i16,
    /// From then on, requests need a new connection with a new login.
    pub good_until_ns: u64,
}

pub(super) struct Dialer(ClientSecurity);

impl Dialer {
    /// One that goes by the file of `--command-config`.
    pub fn new(properties: Option<&Path>) -> Result<Self, LoadError> {
        let Some(path) = properties else { return Ok(Self(ClientSecurity::default())) };
        let file =
            read_file(path).map_err(|error| LoadError::cannot(format_args!("read {}", path.display()), error))?;
        ClientSecurity::from_properties(&file, &read_file)
            .map(Self)
            .map_err(|error| LoadError::Failed(format!("{}: {error}\n  help: {}", path.display(), error.help())))
    }

    pub async fn greet(&self, address: &str) -> Result<Broker, Fault> {
        let stream = TcpStream::connect(address).await;
        let stream = stream.map_err(|source| Fault::Unreachable { address: address.to_owned(), source })?;
        stream.set_nodelay(true)?;
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
        let options = Options { client_id: CLIENT_ID.to_owned(), ..Options::default() };
        Ok(Connection::establish(stream, host, &self.0, options).await?)
    }

    pub async fn open(&self, address: &str) -> Result<Opened, Fault> {
        let (start_ns, broker) = (clock::now_ns(), self.greet(address).await?);
        let produce_version = newest::<ProduceRequest>(&broker, PRODUCE_VERSIONS)?;
        newest::<FetchRequest>(&broker, FETCH_VERSION..=FETCH_VERSION)?;
        let good_until_ns = good_until_ns(&broker, start_ns);
        Ok(Opened { stream: Socket::new(broker.into_stream()), produce_version, good_until_ns })
    }
}

/// When a connection that was begun at `start_ns` is to give way to one with a new login.
pub(super) fn good_until_ns(broker: &Broker, start_ns: u64) -> u64 {
    let used_ns = broker.session_lifetime().map(|time| (time.as_secs_f64() * USED_SESSION * 1e9) as u64);
    start_ns.saturating_add(used_ns.unwrap_or(u64::MAX))
}

fn newest<R: Api>(broker: &Broker, ours: RangeInclusive<i16>) -> Result<i16, Fault> {
    let theirs = broker.versions::<R>()?;
    let lacking = format!("the broker lacks {:?} v{}, which Kafka has had since 2.8", R::API_KEY, ours.start());
    ours.rev().find(|version| theirs.contains(version)).ok_or(Fault::Unusable(lacking))
}
