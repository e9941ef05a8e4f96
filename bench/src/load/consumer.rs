//! A consumer: it reads its share of the partitions for as long as it is left to.

use std::cell::Cell;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future::or;
use futures_util::future::select_all;
use ringmill_net::client::requests::{EARLIEST, LATEST};
use ringmill_wire::ErrorCode;

use super::clock;
use super::error::{Fault, LoadError};
use super::fetch_link::{FetchLink, MAX_WAIT_MS};
use super::stage::Stage;

/// The partitions of one consumer among several.
#[derive(Clone, Copy)]
struct Share {
    index: usize,
    consumers: usize,
}

impl Share {
    fn has(self, partition: usize) -> bool {
        partition % self.consumers == self.index
    }
}

pub(super) struct Consumer {
    stage: Rc<Stage>,
    share: Share,
    links: Vec<FetchLink>,
}

impl Consumer {
    /// A consumer that is connected to its leaders, and has asked for nothing yet.
    pub async fn connect(stage: Rc<Stage>, index: usize, consumers: usize) -> Result<Self, LoadError> {
        let share = Share { index, consumers };
        let links = stage.cluster.persist("connect a consumer", async || open_links(&stage, share).await).await?;
        Ok(Self { stage, share, links })
    }

    /// Reads until it is dropped, or cannot go on.
    pub async fn run(self) -> Result<Infallible, LoadError> {
        let Self { stage, share, mut links } = self;
        let mut failing_since_ns = clock::now_ns();
        loop {
            let readers = links.into_iter().map(|link| Box::pin(read(&stage, link)));
            let ((mut fault, answered_ns), ..) = select_all(readers).await;
            failing_since_ns = answered_ns.unwrap_or(failing_since_ns);
            match &fault {
                Fault::Refused(error) if error.code == ErrorCode::OffsetOutOfRange => reposition(&stage, share).await?,
                // A broker may evict a session whenever it likes.
                Fault::Refused(error) if error.code == ErrorCode::FetchSessionIdNotFound => {}
                Fault::SessionEnding => {}
                _ => stage.meter.borrow_mut().count_error(&fault),
            }
            links = loop {
                stage.cluster.back_off("consume", &fault, failing_since_ns).await?;
                match open_links(&stage, share).await {
                    Ok(links) => break links,
                    Err(next) => fault = next,
                }
            };
        }
    }
}

/// Fetches until that fails, and gives when it last worked.
async fn read(stage: &Stage, mut link: FetchLink) -> (Fault, Option<u64>) {
    let (start_ns, answered_ns) = (clock::now_ns(), Cell::new(None));
    let fetch = async {
        loop {
            match link.fetch(stage).await {
                Ok(None) => answered_ns.set(Some(clock::now_ns())),
                Ok(Some(pause)) => {
                    // The broker's silence counts from the end of the pause.
                    answered_ns.set(Some(clock::now_ns() + pause.as_nanos() as u64));
                    tokio::time::sleep(pause).await;
                }
                Err(fault) => return fault,
            }
        }
    };
    // One timer for the link, since one for each request would cost more than the request's parsing.
    let watch = async {
        let patience = stage.workload.request_timeout() + Duration::from_millis(MAX_WAIT_MS.into());
        while let Some(left) = patience.checked_sub(clock::since(answered_ns.get().unwrap_or(start_ns))) {
            tokio::time::sleep(left).await;
        }
        Fault::TimedOut
    };
    (or(fetch, watch).await, answered_ns.get())
}

/// Moves positions back into their logs, which retention or a truncation has cut.
async fn reposition(stage: &Stage, share: Share) -> Result<(), LoadError> {
    let (starts, ends) = (stage.cluster.offsets(EARLIEST).await?, stage.cluster.offsets(LATEST).await?);
    let bounds = stage.positions.iter().zip(starts.into_iter().zip(ends)).enumerate();
    for (partition, (position, (start, end))) in bounds.filter(|(partition, _)| share.has(*partition)) {
        stage.ledger.borrow_mut().expire(partition, (start - position.get()).max(0) as u64);
        position.set(position.get().min(end).max(start));
    }
    stage.received.notify_waiters();
    Ok(())
}

async fn open_links(stage: &Stage, share: Share) -> Result<Vec<FetchLink>, Fault> {
    let mut links = Vec::new();
    for (address, partitions) in stage.cluster.routes(|partition| share.has(partition)).await? {
        links.push(FetchLink::new(stage.cluster.open(&address).await?, partitions));
    }
    if links.is_empty() { Err(ErrorCode::UnknownTopicOrPartition.into()) } else { Ok(links) }
}
