//! Asks a producer's coordinator whether its batches may open a transaction on their partitions.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ringmill_rt::Queue;
use ringmill_wire::transaction::{Enrolment, Protocol};
use ringmill_wire::{ApiError, ErrorCode};

use crate::Shard;
use crate::partition::Opening;

/// A request's word on the transaction that its batches belong to.
#[derive(Debug, PartialEq, Eq)]
pub struct Claim {
    /// Names the coordinator, which knows whether the batches' producer owns it.
    pub transactional_id: Arc<str>,
    /// Whether the producer has added its partitions, or leaves that to its writes.
    pub protocol: Protocol,
    /// Whether the producer understands `TRANSACTION_ABORTABLE`.
    pub knows_abortable: bool,
}

impl Claim {
    /// The coordinator's answer, as a producer expects it in the answer to a Produce.
    fn verdict(&self, code: ErrorCode) -> Result<(), ApiError> {
        use ErrorCode as E;
        Err(match code {
            E::None => return Ok(()),
            E::ProducerFenced => E::InvalidProducerEpoch.into(),
            E::TransactionAbortable if self.knows_abortable => code.into(),
            E::TransactionAbortable | E::InvalidTxnState => {
                ApiError::new(E::InvalidTxnState, "the partition has not been added to the transaction")
            }
            E::ConcurrentTransactions if self.protocol == Protocol::Implicit => code.into(),
            // Every client retries on this code, and none refreshes its metadata for it.
            E::ConcurrentTransactions
            | E::CoordinatorLoadInProgress
            | E::CoordinatorNotAvailable
            | E::NotCoordinator => {
                ApiError::new(E::NotEnoughReplicas, format!("the transaction's coordinator answers {code} for now"))
            }
            _ => code.into(),
        })
    }
}

impl Shard {
    /// The openings, which are of one request, share one question to the coordinator.
    #[inline]
    pub(crate) fn start_enrolment(self: &Rc<Self>, openings: Vec<Opening>) {
        if !openings.is_empty() {
            self.rt().spawn(Queue::Requests, self.clone().enrol_openings(openings));
        }
    }

    /// A producer that leaves the adding to its writes meets the end of its last transaction here. That is waited out
    /// for a while, since a Produce is dear to send again.
    async fn enrol_openings(self: Rc<Self>, mut openings: Vec<Opening>) {
        let (claim, producer, config) = (openings[0].claim.clone(), openings[0].producer, self.config());
        let deadline = self.rt().now() + config.transactions.enrol_backoff_max.min(config.cluster.request_timeout);
        let verify_only = claim.protocol == Protocol::Explicit;
        while !openings.is_empty() {
            let partitions = openings.iter().map(|opening| opening.name.clone()).collect();
            let transactional_id = claim.transactional_id.clone();
            let codes = self.enrol(Enrolment { transactional_id, producer, partitions, verify_only }).await;
            let codes = codes.into_iter().chain(std::iter::repeat(ErrorCode::CoordinatorNotAvailable));
            let (may_wait, mut backoff) = (!verify_only && self.rt().now() < deadline, Duration::ZERO);
            for (mut opening, code) in std::mem::take(&mut openings).into_iter().zip(codes) {
                match code {
                    ErrorCode::None if opening.renew_void_permit() => openings.push(opening),
                    ErrorCode::ConcurrentTransactions if may_wait => {
                        backoff = config.transactions.enrol_backoff;
                        openings.push(opening);
                    }
                    _ => opening.settle(&self, &claim.verdict(code)),
                }
                self.rt().yield_if_needed().await;
            }
            if !backoff.is_zero() {
                self.rt().sleep(backoff).await;
                openings.iter_mut().for_each(|opening| _ = opening.renew_void_permit());
            }
        }
    }
}
