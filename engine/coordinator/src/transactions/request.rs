//! What the transaction coordinator is asked, and what it answers.
//!
//! Errors are those of each API's newest version: `PRODUCER_FENCED` is the caller's to turn into
//! `INVALID_PRODUCER_EPOCH` for an old one.

use std::sync::Arc;

use ringmill_wire::messages::ListTransactionsRequest;
use ringmill_wire::messages::{describe_transactions_response, list_transactions_response};
use ringmill_wire::transaction::{Enrolment, Marker, Outcome, PartitionName, Producer, Protocol};
use ringmill_wire::{ErrorCode, ProducerId};

/// A request to one partition's coordinator. The coordinator makes every check but those of authorization, and of
/// whether partitions exist.
#[derive(Clone, Debug)]
pub enum TransactionRequest {
    /// InitProducerId. Answered by `Producer` or `NeedsProducerId`.
    Init {
        /// Not empty.
        transactional_id: Arc<str>,
        /// How long its transactions may last.
        timeout_ms: i32,
        /// Who the caller was until now, if it only wants a new epoch.
        expected: Option<Producer>,
        /// An unused id, after `NeedsProducerId`.
        spare_id: Option<ProducerId>,
    },
    /// AddPartitionsToTxn, AddOffsetsToTxn, or a partition's check. Answered by `Enrolled`.
    Enrol {
        /// What is asked.
        enrolment: Enrolment,
        /// `Implicit` if a partition's leader asks on a producer's behalf.
        protocol: Protocol,
    },
    /// EndTxn. Answered by `Producer`, with who the caller is from now on, or by `NeedsProducerId`.
    End {
        /// Whose transaction.
        transactional_id: Arc<str>,
        /// Who asks.
        producer: Producer,
        /// What it wants.
        outcome: Outcome,
        /// `Implicit` from version 5.
        protocol: Protocol,
        /// An unused id, after `NeedsProducerId`.
        spare_id: Option<ProducerId>,
    },
    /// One id of DescribeTransactions. Answered by `Described`.
    Describe(Arc<str>),
    /// ListTransactions, whose pattern and unknown states are the caller's to deal with. Answered by `Listed`.
    List(ListTransactionsRequest),
    /// Waits for decisions whose markers are still to be written, and whose serial is above this. The first is 1.
    /// Answered by `Decisions`, once they are committed; or with none, if another such request comes.
    AwaitDecisions {
        /// The highest serial that the caller has had.
        after: u64,
    },
    /// Every partition has committed the markers of these decisions. Answered by `Noted`.
    MarkersWritten(Vec<(Arc<str>, u64)>),
}

/// The answer to a [`TransactionRequest`].
#[derive(Clone, Debug, PartialEq)]
pub enum TransactionResponse {
    /// Who the producer is now.
    Producer(Result<Producer, ErrorCode>),
    /// Nothing has happened: ask again with a `spare_id`.
    NeedsProducerId,
    /// A code for each partition, in the request's order.
    Enrolled(Vec<ErrorCode>),
    /// One transactional id.
    Described(describe_transactions_response::TransactionState),
    /// Those that pass the filters.
    Listed(Vec<list_transactions_response::TransactionState>),
    /// In the order of their serials.
    Decisions(Vec<Decision>),
    /// The transactions are complete.
    Noted,
}

/// A transaction whose end is decided and committed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    /// Whose it is.
    pub transactional_id: Arc<str>,
    /// The marker's serial.
    pub serial: u64,
    /// What each partition is to be sent.
    pub marker: Marker,
    /// There is at least one.
    pub partitions: Vec<PartitionName>,
}

/// Why a producer is not told who it is now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Obstacle {
    Error(ErrorCode),
    NeedsProducerId,
}

impl From<ErrorCode> for Obstacle {
    fn from(error: ErrorCode) -> Self {
        Self::Error(error)
    }
}

impl From<Result<Producer, Obstacle>> for TransactionResponse {
    fn from(result: Result<Producer, Obstacle>) -> Self {
        match result {
            Ok(producer) => Self::Producer(Ok(producer)),
            Err(Obstacle::Error(error)) => Self::Producer(Err(error)),
            Err(Obstacle::NeedsProducerId) => Self::NeedsProducerId,
        }
    }
}
