//! Offsets that are sent in a transaction, and the markers that end it.
//!
//! The log judges producers, and the machine cannot take a record back. So each step waits until the log has all that
//! the machine made for that producer, asks the log, and runs the machine's event before anything else can happen.

use std::rc::Rc;

use ringmill_coordinator::Ending;
use ringmill_coordinator::groups::{Caller, GroupRequest, GroupResponse, Groups, producer_of};
use ringmill_log::{AppendError, MarkerCheck, Standing};
use ringmill_wire::messages::TxnOffsetCommitRequest;
use ringmill_wire::topic::CONSUMER_OFFSETS;
use ringmill_wire::transaction::{Enrolment, Marker, PartitionName, Protocol};
use ringmill_wire::{ErrorCode, LeaderEpoch, PartitionId};

use crate::Shard;
use crate::coordinator::driver::Driver;

const FIRST_VERSION_WITH_ABORTABLE: i16 = 4;
const FIRST_VERSION_THAT_ENROLS: i16 = 5;

impl Shard {
    /// Puts a TxnOffsetCommit to the coordinator of a partition that this shard owns.
    pub(super) async fn commit_in_transaction(
        self: &Rc<Self>,
        id: PartitionId,
        caller: Caller,
        request: TxnOffsetCommitRequest,
    ) -> Result<GroupResponse, Ending> {
        let driver = self.coordinators.groups.driver(id)?;
        let admitted = self.admit_offsets(&driver, id, caller.version, &request).await;
        let request = GroupRequest::TxnOffsetCommit(request);
        match admitted {
            Ok(()) if !driver.may_commit() => Err(Ending::Unavailable),
            Ok(()) => driver.ask_now(self, (caller, request)).await,
            Err(error) => Ok(request.refusal(caller.version, error)),
        }
    }

    /// Sees to it that the partition is part of the producer's transaction. That holds until the next await.
    async fn admit_offsets(
        self: &Rc<Self>,
        driver: &Driver<Groups>,
        id: PartitionId,
        version: i16,
        request: &TxnOffsetCommitRequest,
    ) -> Result<(), ErrorCode> {
        let (partition, producer, config) = (driver.partition(), producer_of(request), self.config());
        let protocol = if version >= FIRST_VERSION_THAT_ENROLS { Protocol::Implicit } else { Protocol::Explicit };
        let verify_only = protocol == Protocol::Explicit;
        let is_trusted =
            verify_only && !config.transactions.verifies_partitions && producer.id.0 >= 0 && producer.epoch >= 0;
        let give_up_at = self.rt().now() + config.transactions.enrol_backoff_max;
        loop {
            let epoch = driver.caught_up_with(self, producer.id).await.map_err(Ending::code)?;
            let permit = match partition.log.standing(producer, 0, protocol) {
                Ok(Standing::Unopened(permit)) if !is_trusted => permit,
                Ok(_) => return Ok(()),
                Err(error) => return Err(partition.explain(&error).code),
            };
            let enrolment = Enrolment {
                transactional_id: request.transactional_id.as_str().into(),
                producer,
                partitions: vec![PartitionName { topic: CONSUMER_OFFSETS.into(), index: id.index }],
                verify_only,
            };
            let enrolled = self.enrol(enrolment).await.pop().unwrap_or(ErrorCode::CoordinatorNotAvailable);
            let may_retry = !verify_only && self.rt().now() < give_up_at;
            match enrolled {
                ErrorCode::None => {}
                ErrorCode::ConcurrentTransactions if may_retry => {
                    self.rt().sleep(config.transactions.enrol_backoff).await;
                    continue;
                }
                error => return Err(as_seen_by_committer(error, version)),
            }
            if driver.caught_up_with(self, producer.id).await.map_err(Ending::code)? != epoch {
                return Err(ErrorCode::NotCoordinator);
            }
            match partition.log.check_permit(producer, Some(permit)) {
                // The marker that came meanwhile may be that of the transaction before.
                Err(AppendError::NotEnrolled { .. }) if may_retry => {}
                Err(AppendError::NotEnrolled { .. }) if !verify_only => return Err(ErrorCode::ConcurrentTransactions),
                checked => return checked.map_err(|error| partition.explain(&error).code),
            }
        }
    }

    /// Writes a marker to a partition of `__consumer_offsets` that this shard owns, and waits until it is committed.
    /// [`LeaderEpoch::NONE`] is any epoch.
    pub(crate) async fn end_offsets_transaction(
        self: &Rc<Self>,
        id: PartitionId,
        leader_epoch: LeaderEpoch,
        marker: Marker,
    ) -> ErrorCode {
        // Whoever sends markers knows of leaders, and not of coordinators.
        self.try_ending(id, leader_epoch, marker).await.unwrap_or(ErrorCode::NotLeaderOrFollower)
    }

    async fn try_ending(
        &self,
        id: PartitionId,
        leader_epoch: LeaderEpoch,
        marker: Marker,
    ) -> Result<ErrorCode, Ending> {
        let driver = self.coordinators.groups.driver(id)?;
        driver.caught_up_with(self, marker.producer.id).await?;
        let partition = driver.partition();
        if let Err(error) = partition.check_leader_epoch(leader_epoch) {
            return Ok(error);
        }
        match partition.log.check_marker(&marker) {
            Err(error) => return Ok(partition.explain(&error).code),
            Ok(MarkerCheck::Repeat(end)) => driver.committed(self, end).await?,
            Ok(MarkerCheck::Fresh) if !driver.may_commit() => return Ok(ErrorCode::NotEnoughReplicas),
            Ok(MarkerCheck::Fresh) => {
                _ = driver.ask_now(self, (Caller::default(), GroupRequest::EndTransaction(marker))).await?
            }
        }
        Ok(ErrorCode::None)
    }
}

/// A transaction coordinator's refusal, in the codes that this version of TxnOffsetCommit has.
fn as_seen_by_committer(error: ErrorCode, version: i16) -> ErrorCode {
    match error {
        ErrorCode::ProducerFenced => ErrorCode::InvalidProducerEpoch,
        ErrorCode::TransactionAbortable if version < FIRST_VERSION_WITH_ABORTABLE => ErrorCode::InvalidTxnState,
        error => error,
    }
}
