//! InitProducerId: gives a transactional id its producer, and fences the one before.

use std::time::Duration;

use ringmill_wire::transaction::{Producer, Protocol};
use ringmill_wire::{ErrorCode, ProducerId};

use super::request::Obstacle;
use super::transaction::{LAST_EPOCH, Partitions, State, Transaction};
use super::{Context, Name, Transactions};

impl Transactions {
    pub(super) fn init(
        &mut self,
        context: &mut Context<'_>,
        id: &Name,
        timeout_ms: i32,
        expected: Option<Producer>,
        spare_id: Option<ProducerId>,
    ) -> Result<Producer, Obstacle> {
        if id.is_empty() {
            return Err(ErrorCode::InvalidRequest.into());
        }
        if timeout_ms <= 0 || Duration::from_millis(timeout_ms as u64) > self.max_timeout {
            return Err(ErrorCode::InvalidTransactionTimeout.into());
        }
        let fresh = spare_id.map(|id| Producer { id, epoch: 0 }).ok_or(Obstacle::NeedsProducerId);
        let known = self.table.get(id);
        let (producer, last_epoch) = match known {
            // A producer whose id has expired may name it, and starts afresh.
            None => (fresh?, None),
            Some(known) if known.state.is_idle() => (successor(known, expected, fresh)?, expected.map(|it| it.epoch)),
            Some(known) if known.state == State::Ongoing => {
                if expected.is_some_and(|expected| expected != known.producer) {
                    return Err(ErrorCode::ProducerFenced.into());
                }
                self.fence(context, id);
                return Err(ErrorCode::ConcurrentTransactions.into());
            }
            Some(_) => return Err(ErrorCode::ConcurrentTransactions.into()),
        };
        let transaction = Transaction {
            producer,
            previous_id: None,
            next_id: None,
            last_epoch,
            timeout_ms,
            state: State::Empty,
            partitions: Partitions::default(),
            protocol: known.map_or(Protocol::Explicit, |known| known.protocol),
            updated_ms: context.now.unix_ms,
            started_ms: -1,
        };
        let is_repeat = known.is_some_and(|known| {
            (known.producer, known.state, known.timeout_ms) == (producer, State::Empty, timeout_ms)
        });
        Self::check_size(context, id, &transaction)?;
        if known.is_none() {
            self.make_room(context)?;
        }
        if !is_repeat {
            self.write(context, id, transaction);
        }
        Ok(producer)
    }
}

/// Who takes over an idle id. `fresh` is a producer with an id of its own.
fn successor(
    known: &Transaction,
    expected: Option<Producer>,
    fresh: Result<Producer, Obstacle>,
) -> Result<Producer, Obstacle> {
    let current = known.producer;
    match expected.filter(|expected| *expected != current) {
        None if current.epoch >= LAST_EPOCH => fresh,
        None => Ok(Producer { epoch: current.epoch + 1, ..current }),
        Some(old) if known.last_epoch != Some(old.epoch) => Err(ErrorCode::ProducerFenced.into()),
        // Its epoch has been raised already, by a timeout or by a request whose answer it missed.
        Some(old) if old.id == current.id && current.epoch > LAST_EPOCH => fresh,
        Some(old) if old.id == current.id || known.has_just_replaced(old) => Ok(current),
        Some(_) => Err(ErrorCode::ProducerFenced.into()),
    }
}
