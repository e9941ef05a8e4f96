//! A coordinator with a clock, and a log that commits each write at once.

use std::collections::BTreeMap;
use std::time::Duration;

use ringmill_cluster::Image;
use ringmill_config::TransactionConfig;
use ringmill_wire::transaction::{Enrolment, Outcome, PartitionName, Producer, Protocol};
use ringmill_wire::{ErrorCode, LeaderEpoch, Offset, ProducerId};

use crate::transactions::transaction::Transaction;
use crate::transactions::{Decision, TransactionRequest, TransactionResponse, Transactions, record};
use crate::{Batch, Now, Record, ReplyTo, Runtime, Surroundings};

pub const ID: &str = "payments";
pub const TIMEOUT: Duration = Duration::from_secs(60);
pub const START_UNIX_MS: i64 = 1_700_000_000_000;
pub const MAX_WRITE_BYTES: usize = 64 << 10;

pub struct Scenario {
    pub log: Vec<Record>,
    pub replies: BTreeMap<ReplyTo, TransactionResponse>,
    /// Added to the wall clock alone.
    pub skew_ms: i64,
    config: TransactionConfig,
    runtime: Runtime<Transactions>,
    image: Image,
    epoch: i32,
    elapsed: Duration,
    ids_given: i64,
}

impl Scenario {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(configure: impl FnOnce(&mut TransactionConfig)) -> Self {
        let mut config = TransactionConfig::default();
        configure(&mut config);
        let runtime = Runtime::new(config.commit_timeout);
        let (log, replies, image, elapsed) = Default::default();
        let mut scenario = Self { log, replies, skew_ms: 0, config, runtime, image, epoch: -1, elapsed, ids_given: 0 };
        scenario.fail_over();
        scenario
    }

    /// A producer with an open transaction on partition 0.
    pub fn begun(protocol: Protocol) -> (Self, Producer) {
        let mut scenario = Self::new();
        let producer = scenario.init(None).unwrap();
        assert_eq!(scenario.add(producer, protocol, 0), ErrorCode::None);
        (scenario, producer)
    }

    /// A producer that has been through all epochs below this one.
    pub fn at_epoch(epoch: i16) -> (Self, Producer) {
        let mut scenario = Self::new();
        let producer = Producer { epoch, ..scenario.init(None).unwrap() };
        let value = Some(Transaction { producer, ..scenario.stored() }.encode());
        scenario.log.push(Record { key: record::encode_key(ID), value });
        scenario.fail_over();
        (scenario, producer)
    }

    /// Another node loads the log, in the next epoch.
    pub fn fail_over(&mut self) {
        self.epoch += 1;
        let epoch = LeaderEpoch(self.epoch);
        self.runtime.handle_gained(epoch, Transactions::new(&self.config, epoch));
        self.log.iter().for_each(|record| self.runtime.replay(None, &record.key, record.value.as_deref()).unwrap());
        self.runtime.handle_replayed(self.log_end());
        self.settle();
    }

    pub fn advance(&mut self, span: Duration) {
        self.elapsed += span;
        while self.runtime.next_deadline().is_some_and(|deadline| deadline <= self.elapsed) {
            self.event(Runtime::handle_timers);
            self.settle();
        }
    }

    pub fn send(&mut self, request: TransactionRequest) -> ReplyTo {
        let reply_to = self.event(|runtime, around| runtime.handle_request(around, request));
        self.settle();
        reply_to
    }

    pub fn ask(&mut self, request: TransactionRequest) -> TransactionResponse {
        let reply_to = self.send(request);
        self.replies.remove(&reply_to).expect("it is answered at once")
    }

    pub fn init(&mut self, expected: Option<Producer>) -> Result<Producer, ErrorCode> {
        self.init_as(ID, TIMEOUT.as_millis() as i32, expected)
    }

    pub fn init_as(&mut self, id: &str, timeout_ms: i32, expected: Option<Producer>) -> Result<Producer, ErrorCode> {
        self.with_spare_id(|spare_id| {
            let transactional_id = id.into();
            TransactionRequest::Init { transactional_id, timeout_ms, expected, spare_id }
        })
    }

    pub fn add(&mut self, producer: Producer, protocol: Protocol, index: i32) -> ErrorCode {
        self.enrol(enrolment(ID, producer, [index]), protocol)[0]
    }

    pub fn verify(&mut self, producer: Producer, indexes: impl IntoIterator<Item = i32>) -> Vec<ErrorCode> {
        self.enrol(Enrolment { verify_only: true, ..enrolment(ID, producer, indexes) }, Protocol::Explicit)
    }

    pub fn enrol(&mut self, enrolment: Enrolment, protocol: Protocol) -> Vec<ErrorCode> {
        match self.ask(TransactionRequest::Enrol { enrolment, protocol }) {
            TransactionResponse::Enrolled(codes) => codes,
            other => panic!("the reply is {other:?}"),
        }
    }

    pub fn end(&mut self, producer: Producer, protocol: Protocol, outcome: Outcome) -> Result<Producer, ErrorCode> {
        self.with_spare_id(|spare_id| {
            let transactional_id = ID.into();
            TransactionRequest::End { transactional_id, producer, outcome, protocol, spare_id }
        })
    }

    /// What the sender of the markers would be given now.
    pub fn decisions(&mut self) -> Vec<Decision> {
        let reply_to = self.send(TransactionRequest::AwaitDecisions { after: 0 });
        match self.replies.remove(&reply_to) {
            Some(TransactionResponse::Decisions(decisions)) => decisions,
            _ => Vec::new(),
        }
    }

    /// Writes the markers of the one transaction that lacks them.
    pub fn write_markers(&mut self) -> Decision {
        let [decision] = self.decisions().try_into().expect("one transaction is decided");
        self.ask(TransactionRequest::MarkersWritten(vec![(decision.transactional_id.clone(), decision.serial)]));
        decision
    }

    /// Kafka's name for an id's state, or else the error's.
    pub fn state_of(&mut self, id: &str) -> String {
        match self.ask(TransactionRequest::Describe(id.into())) {
            TransactionResponse::Described(it) if it.error_code == 0 => it.transaction_state.to_string(),
            TransactionResponse::Described(it) => format!("{:?}", ErrorCode::from_code(it.error_code)),
            other => panic!("the reply is {other:?}"),
        }
    }

    /// What the last record says.
    pub fn stored(&self) -> Transaction {
        Transaction::decode(self.log.last().unwrap().value.as_ref().unwrap()).unwrap()
    }

    fn with_spare_id(
        &mut self,
        request: impl Fn(Option<ProducerId>) -> TransactionRequest,
    ) -> Result<Producer, ErrorCode> {
        let mut response = self.ask(request(None));
        if response == TransactionResponse::NeedsProducerId {
            self.ids_given += 1;
            response = self.ask(request(Some(ProducerId(self.ids_given))));
        }
        match response {
            TransactionResponse::Producer(result) => result,
            other => panic!("the reply is {other:?}"),
        }
    }

    fn log_end(&self) -> Offset {
        Offset(self.log.len() as i64)
    }

    fn event<T>(&mut self, event: impl FnOnce(&mut Runtime<Transactions>, Surroundings<'_>) -> T) -> T {
        let unix_ms = START_UNIX_MS + self.elapsed.as_millis() as i64 + self.skew_ms;
        let (now, image) = (Now { monotonic: self.elapsed, unix_ms }, &self.image);
        event(&mut self.runtime, Surroundings { now, image, random: &mut || 0, max_write_bytes: MAX_WRITE_BYTES })
    }

    fn settle(&mut self) {
        loop {
            let end = self.log_end();
            self.event(|runtime, around| runtime.handle_high_watermark(around, end));
            let Some(write) = self.runtime.take_write() else { break };
            for batch in write.batches {
                let Batch::Records(None, records) = batch else { panic!("{batch:?} belongs in another topic") };
                self.log.extend(records);
            }
            self.runtime.handle_written(write.id, self.log_end());
        }
        let answers = self.runtime.take_answers().into_iter();
        self.replies.extend(answers.filter_map(|(reply_to, answer)| Some((reply_to, answer.ok()?))));
    }
}

pub fn enrolment(id: &str, producer: Producer, indexes: impl IntoIterator<Item = i32>) -> Enrolment {
    let partitions = indexes.into_iter().map(|index| PartitionName { topic: "t".into(), index }).collect();
    Enrolment { transactional_id: id.into(), producer, partitions, verify_only: false }
}

pub fn in_epoch(producer: Producer, epoch: i16) -> Producer {
    Producer { epoch, ..producer }
}
