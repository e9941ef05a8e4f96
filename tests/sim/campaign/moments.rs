//! The rare states that a run reaches. Faults and clients wait for them, and a sweep counts them.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use ringmill_wire::{BrokerId, PartitionId};

macro_rules! states {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum State {
            $($(#[$doc])* $name,)*
        }

        impl State {
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

states! {
    /// A replica has taken the lead.
    Elected,
    /// Its high watermark is below its epoch's start.
    ElectedWithUncommittedTail,
    ElectedFromEligible,
    ElectedFromLastKnown,
    /// One leader commits while another has been elected.
    TwoLeadersAtOnce,
    /// A leader wants the peer in the ISR.
    JoinProposed,
    JoinRefused,
    /// The follower has started again since the proposal to add it was made.
    JoinerRestarted,
    BelowMinIsr,
    Truncated,
    /// A follower has dropped its log, to copy it afresh.
    LogRestarted,
    /// A replica came back with less than it had.
    TailLost,
    LogFailed,
    BrokerResigned,
    BrokerRegistered,
    ControllerChanged,
    DiedInRecovery,
    /// A producer was acknowledged a batch that an earlier leader had stored.
    RetryRecognised,
    ReadFromFollower,
    LatestOffsetWithheld,
    EpochRefused,
    CoordinatorLoading,
    TombstoneRemoved,
    TopicRecreated,
    /// A move has added a replica on this node.
    ReplicaAdded,
    /// A move has ended, or has been given another target, and this node's replica is gone.
    ReplicaRemoved,
    /// The leader is to make way for the peer.
    HeirNamed,
    /// It has, and is still in the ISR.
    Abdicated,
    /// Only the replicas that a move had added held every committed record.
    CancelRefused,
    /// A replica has gone on in another data directory.
    Relocated,
    /// A log that had failed is open again, with no restart.
    LogReopened,
    /// A transaction's first write to a partition is about to be sent. The peer is the coordinator.
    TransactionOpening,
    /// An EndTxn is about to be sent. The peer leads one of the transaction's partitions.
    TransactionEnding,
    /// It has been answered, and the markers are on their way.
    TransactionDecided,
    CommittedExplicitly,
    CommittedImplicitly,
    /// The transaction began under another coordinator.
    CommittedAcrossFailover,
    /// A producer was refused the retry of a commit that had succeeded.
    CommittedUnbeknown,
    Aborted,
    /// A producer gave up on a write that may still arrive.
    WriteAbandoned,
    /// A producer died with its transaction open.
    TransactionAbandoned,
    /// A producer was refused, and a successor has its id.
    Fenced,
    /// A producer was refused, and nothing but a timeout can be the cause.
    TimedOut,
    /// A producer went on in a new epoch that it had asked for.
    EpochRaised,
    AbortedRecordSkipped,
    /// A fetch ended below the high watermark, at an open transaction.
    HeldAtStableOffset,
    UnstableOffsetWithheld,
    /// A member of a classic group has a new generation.
    ClassicRebalance,
    /// A member under the consumer protocol has other partitions than before.
    ConsumerRebalance,
    /// A member has kept its generation under a new coordinator.
    MemberSurvivedFailover,
    /// A member finds that its group has dropped it, or put another in its place.
    MemberExpelled,
    /// An offset was refused, because its sender is no longer the member that it was.
    ZombieCommitRefused,
    /// A member has committed outputs and the offset of their inputs.
    InputTransformed,
    AbortedRecordRemoved,
    MarkerRemoved,
    OffsetsLogCompacted,
    TransactionsLogCompacted,
}

/// How often.
pub type Reached = BTreeMap<State, usize>;

#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub state: State,
    pub node: BrokerId,
    pub peer: Option<BrokerId>,
    pub partition: Option<PartitionId>,
}

/// Clones are the same journal.
#[derive(Clone, Default)]
pub struct Moments(Arc<Mutex<Journal>>);

#[derive(Default)]
struct Journal {
    moments: Vec<Moment>,
    waiting: Vec<Waker>,
}

impl Moments {
    pub fn push(&self, moment: Moment) {
        tracing::info!("{moment:?}");
        let mut journal = self.0.lock().unwrap();
        journal.moments.push(moment);
        journal.waiting.drain(..).for_each(Waker::wake);
    }

    pub fn note(&self, state: State, node: BrokerId) {
        self.push(Moment { state, node, peer: None, partition: None });
    }

    /// The first from now on that `matches`. The waiter runs before anything that the moment sent has arrived.
    pub async fn next(&self, matches: impl Fn(&Moment) -> bool) -> Moment {
        let seen = self.0.lock().unwrap().moments.len();
        poll_fn(|cx| {
            let mut journal = self.0.lock().unwrap();
            let found = journal.moments[seen..].iter().copied().find(&matches);
            if found.is_none() && !journal.waiting.iter().any(|waker| waker.will_wake(cx.waker())) {
                journal.waiting.push(cx.waker().clone());
            }
            found.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    pub fn reached(&self) -> Reached {
        let mut reached = Reached::new();
        self.0.lock().unwrap().moments.iter().for_each(|moment| *reached.entry(moment.state).or_default() += 1);
        reached
    }
}
