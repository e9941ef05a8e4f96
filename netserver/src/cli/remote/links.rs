//! The connections to the brokers. Each is opened in [`open`], and nowhere else.

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use ringmill_net::Transport;
use ringmill_net::client::{ClientError, Connection, Options};
use ringmill_security::ClientSecurity;
use ringmill_wire::Api;
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::time::{sleep, timeout};

use super::fault::Cause;
use super::{Address, Fault};

/// A live broker greets a client well within this, so a silent one is given up on long before the timeout.
const GREETING: Duration = Duration::from_secs(5);
/// The head start of each address over the next, when any broker will do.
const HEAD_START: Duration = Duration::from_millis(100);
const LONGEST_HEAD_START: Duration = Duration::from_secs(1);
/// The share of a login's session for which its connection is used. The rest is for the last request's way.
const USED_SESSION: f64 = 0.75;

struct Link {
    connection: Connection<Transport<TcpStream>>,
    /// From then on, the next request goes on a new connection, with a new login.
    good_until: Option<Instant>,
}

pub(super) struct Links {
    /// Dropping it would wait for a name lookup that has been given up on.
    runtime: ManuallyDrop<Runtime>,
    security: ClientSecurity,
    idle: BTreeMap<Address, Link>,
}

impl Links {
    pub(super) fn new(security: ClientSecurity) -> std::io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_io().enable_time().build()?;
        Ok(Self { runtime: ManuallyDrop::new(runtime), security, idle: BTreeMap::new() })
    }

    pub(super) fn security(&self) -> &ClientSecurity {
        &self.security
    }

    /// The first of these addresses to answer. A refusal of our login or of a certificate is an answer too.
    pub(super) fn reach_any(&mut self, addresses: &[Address], limit: Duration) -> Result<Address, Fault> {
        let attempt = async |place: u32, address: &Address| {
            sleep((HEAD_START * place).min(LONGEST_HEAD_START)).await;
            (address.clone(), open(address, &self.security, limit).await)
        };
        let mut attempts: FuturesUnordered<_> = (0..).zip(addresses).map(|(place, one)| attempt(place, one)).collect();
        let mut causes = Vec::new();
        while let Some((address, opened)) = self.runtime.block_on(attempts.next()) {
            match opened {
                Ok(link) => {
                    self.idle.insert(address.clone(), link);
                    return Ok(address);
                }
                Err(Fault::Unreachable(tried)) => causes.extend(tried),
                Err(fault) => return Err(fault),
            }
        }
        Err(Fault::Unreachable(causes))
    }

    /// Sends each request, all at once, and waits for the answers. A request is made for the version that is agreed.
    pub(super) fn exchange<R: Api>(
        &mut self,
        requests: Vec<(Address, impl FnOnce(i16) -> R)>,
        limit: Duration,
    ) -> Vec<Result<R::Response, Fault>> {
        let calls = requests.into_iter().map(|(address, request)| {
            let idle = self.idle.remove(&address).filter(|link| link.good_until.is_none_or(|end| Instant::now() < end));
            let security = &self.security;
            async move { (call(idle, &address, security, request, limit).await, address) }
        });
        let calls = join_all(calls);
        let keep = |((answer, link), address): ((_, Option<Link>), Address)| {
            self.idle.extend(link.map(|link| (address, link)));
            answer
        };
        self.runtime.block_on(calls).into_iter().map(keep).collect()
    }
}

/// The answer, and the connection if it is still good.
async fn call<R: Api>(
    idle: Option<Link>,
    address: &Address,
    security: &ClientSecurity,
    request: impl FnOnce(i16) -> R,
    limit: Duration,
) -> (Result<R::Response, Fault>, Option<Link>) {
    let began = Instant::now();
    let mut link = match idle {
        Some(link) => link,
        None => match open(address, security, limit).await {
            Ok(link) => link,
            Err(fault) => return (Err(fault), None),
        },
    };
    let answer = async { link.connection.call(&request(link.connection.version::<R>()?)).await };
    match timeout(limit.saturating_sub(began.elapsed()), answer).await {
        Ok(Ok(answer)) => (Ok(answer), Some(link)),
        Ok(Err(error @ ClientError::Unsupported(_))) => (Err(Fault::of(error, address)), Some(link)),
        Ok(Err(error)) => (Err(Fault::of(error, address)), None),
        Err(_) => (Err(silence(address, limit)), None),
    }
}

async fn open(address: &Address, security: &ClientSecurity, limit: Duration) -> Result<Link, Fault> {
    let (began, limit) = (Instant::now(), limit.min(GREETING));
    let opening = async {
        let stream = TcpStream::connect((address.host.as_str(), address.port)).await?;
        stream.set_nodelay(true)?;
        let options = Options { client_id: "ringmill-cli".to_owned(), ..Options::default() };
        Connection::establish(stream, &address.host, security, options).await
    };
    let unreachable = |cause| Fault::Unreachable(vec![(address.clone(), cause)]);
    let opened = timeout(limit, opening).await.map_err(|_| silence(address, limit))?;
    let connection = opened.map_err(|error| match error {
        ClientError::Io(_) | ClientError::Closed | ClientError::Tls(_) | ClientError::Login(_) => {
            Fault::of(error, address)
        }
        ClientError::ResponseSize { .. } => unreachable(Cause::Foreign),
        error => unreachable(Cause::Other(error.to_string())),
    })?;
    let good_until = connection.session_lifetime().and_then(|time| began.checked_add(time.mul_f64(USED_SESSION)));
    Ok(Link { connection, good_until })
}

fn silence(address: &Address, limit: Duration) -> Fault {
    Fault::Unreachable(vec![(address.clone(), Cause::Other(format!("no answer in {:.1} s", limit.as_secs_f64())))])
}
