//! Replays the two internal topics as their coordinators will, and decides how each transaction ends.
//!
//! An open transaction is fenced here as by its timeout. That is one record, and the broker then writes its markers
//! when it starts, as it does for those that Kafka had decided.

use std::collections::BTreeSet;

use ringmill_cluster::Image;
use ringmill_config::BrokerConfig;
use ringmill_coordinator::groups::Groups;
use ringmill_coordinator::transactions::{TransactionRequest, TransactionResponse, Transactions};
use ringmill_coordinator::{Context, Now, Record, ReplyTo, StateMachine};
use ringmill_log::directory;
use ringmill_wire::batch::{StoredBatch, for_each_record, read_marker};
use ringmill_wire::topic::{CONSUMER_OFFSETS, TRANSACTION_STATE};
use ringmill_wire::{LeaderEpoch, ProducerId};

/// The coordinator of one partition.
pub(super) enum Coordinator {
    Groups(Box<Groups>),
    Transactions(Box<Transactions>),
}

/// The transactions whose markers the broker will write.
#[derive(Default)]
pub(super) struct Endings {
    /// By the name of the partition's directory.
    markers: BTreeSet<(String, ProducerId)>,
    pub(super) aborted: usize,
}

impl Endings {
    pub(super) fn covers(&self, partition: &str, producer: ProducerId) -> bool {
        self.markers.contains(&(partition.to_owned(), producer))
    }
}

impl Coordinator {
    pub(super) fn of(topic: &str, config: &BrokerConfig) -> Option<Self> {
        match topic {
            CONSUMER_OFFSETS => Some(Self::Groups(Groups::new(&config.groups).into())),
            TRANSACTION_STATE => {
                Some(Self::Transactions(Transactions::new(&config.transactions, LeaderEpoch(0)).into()))
            }
            _ => None,
        }
    }

    pub(super) fn replay(&mut self, batch: StoredBatch<'_>) -> Result<(), String> {
        match self {
            Self::Groups(groups) => replay(&mut **groups, batch),
            Self::Transactions(transactions) => replay(&mut **transactions, batch),
        }
    }

    /// Returns the records that are to be appended to its partition.
    pub(super) fn end_transactions(self, unix_ms: i64, endings: &mut Endings) -> Vec<Record> {
        let Self::Transactions(mut transactions) = self else { return Vec::new() };
        let mut context = Context {
            now: Now { unix_ms, ..Now::default() },
            image: &Image::default(),
            random: &mut || 0,
            max_write_bytes: usize::MAX,
            records: Vec::new(),
            replies: Vec::new(),
        };
        transactions.handle_loaded(&mut context);
        endings.aborted += transactions.abort_open_transactions(&mut context);
        transactions.handle_request(&mut context, ReplyTo(0), TransactionRequest::AwaitDecisions { after: 0 });
        for (_, reply) in context.replies {
            let TransactionResponse::Decisions(decisions) = reply else { continue };
            for decision in decisions {
                let names = decision.partitions.iter().map(|name| directory::name(&name.topic, name.index));
                endings.markers.extend(names.map(|name| (name, decision.marker.producer.id)));
            }
        }
        context.records
    }
}

fn replay(machine: &mut impl StateMachine, StoredBatch { header, bytes }: StoredBatch<'_>) -> Result<(), String> {
    if header.is_control() {
        read_marker(bytes).into_iter().for_each(|marker| machine.replay_marker(header.producer_id, marker.outcome));
        return Ok(());
    }
    let mut outcome = Ok(());
    let read = for_each_record(bytes, |record| {
        if let (Some(key), Ok(())) = (record.key, &outcome) {
            outcome = match header.is_transactional() {
                true => machine.replay_in_transaction(header.producer_id, key, record.value),
                false => machine.replay(key, record.value),
            };
        }
    });
    read.map_err(|error| error.to_string())?;
    outcome.map_err(|error| error.to_string())
}
