//! The connections to the brokers. Each is opened in [`open`], and nowhere else.

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use ringmill_net::client::{ClientError, Connection, Options};
use ringmill_wire::Api;
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::time::{sleep, timeout};

use super::{Address, Fault};

/// A live broker greets a client well within this, so a silent one is given up on long before the timeout.
const GREETING: Duration = Duration::from_secs(5);
/// The head start of each address over the next, when any broker will do.
const HEAD_START: Duration = Duration::from_millis(100);
const LONGEST_HEAD_START: Duration = Duration::from_secs(1);

type Link = Connection<TcpStream>;

pub(super) struct Links {
    /// Dropping it would wait for a name lookup that has been given up on.
    runtime: ManuallyDrop<Runtime>,
    idle: BTreeMap<Address, Link>,
}

impl Links {
    pub(super) fn new() -> std::io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_io().enable_time().build()?;
        Ok(Self { runtime: ManuallyDrop::new(runtime), idle: BTreeMap::new() })
    }

    /// The first of these addresses to answer.
    pub(super) fn reach_any(&mut self, addresses: &[Address], limit: Duration) -> Result<Address, Fault> {
        let attempt = async |place: u32, address: &Address| {
            sleep((HEAD_START * place).min(LONGEST_HEAD_START)).await;
            (address.clone(), open(address, limit).await)
        };
        let mut attempts: FuturesUnordered<_> = (0..).zip(addresses).map(|(place, one)| attempt(place, one)).collect();
        let mut causes = Vec::new();
        while let Some((address, opened)) = self.runtime.block_on(attempts.next()) {
            match opened {
                Ok(link) => {
                    self.idle.insert(address.clone(), link);
                    return Ok(address);
                }
                Err(cause) => causes.push((address, cause)),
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
            let idle = self.idle.remove(&address);
            async move { (call(idle, &address, request, limit).await, address) }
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
    request: impl FnOnce(i16) -> R,
    limit: Duration,
) -> (Result<R::Response, Fault>, Option<Link>) {
    let (began, unreachable) = (Instant::now(), |cause| Err(Fault::Unreachable(vec![(address.clone(), cause)])));
    let mut link = match idle {
        Some(link) => link,
        None => match open(address, limit).await {
            Ok(link) => link,
            Err(cause) => return (unreachable(cause), None),
        },
    };
    let answer = async { link.call(&request(link.version::<R>()?)).await };
    match timeout(limit.saturating_sub(began.elapsed()), answer).await {
        Ok(Ok(answer)) => (Ok(answer), Some(link)),
        Ok(Err(error @ ClientError::Unsupported(_))) => (Err(Fault::of(error, address)), Some(link)),
        Ok(Err(error)) => (Err(Fault::of(error, address)), None),
        Err(_) => (unreachable(silence(limit)), None),
    }
}

async fn open(address: &Address, limit: Duration) -> Result<Link, String> {
    let opening = async {
        let stream = TcpStream::connect((address.host.as_str(), address.port)).await?;
        stream.set_nodelay(true)?;
        Connection::open(stream, Options { client_id: "ringmill-cli".to_owned(), ..Options::default() }).await
    };
    let limit = limit.min(GREETING);
    timeout(limit, opening).await.map_err(|_| silence(limit))?.map_err(|error| match error {
        ClientError::Io(error) => error.to_string(),
        ClientError::Closed => "it hung up, so it may not be a plaintext Kafka listener".to_owned(),
        error => error.to_string(),
    })
}

fn silence(limit: Duration) -> String {
    format!("no answer in {:.1} s", limit.as_secs_f64())
}
