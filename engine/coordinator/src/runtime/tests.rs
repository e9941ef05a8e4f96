use bytes::Bytes;

use super::*;

/// A register. `Some(n)` sets it with `n` records, `None` reads it and `Some(0)` glances at it. All are told its value.
#[derive(Default)]
struct Register(usize);

impl StateMachine for Register {
    type Request = Option<usize>;
    type Response = usize;

    fn replay(&mut self, _: &[u8], value: Option<&[u8]>) -> Result<(), RecordError> {
        self.0 = value.ok_or(RecordError("no value".into()))?.len();
        Ok(())
    }

    fn handle_request(&mut self, context: &mut Context<'_, usize>, reply_to: ReplyTo, request: Option<usize>) {
        for length in 1..=request.unwrap_or(0) {
            let record = Record { key: Bytes::new(), value: Some(vec![0; length].into()) };
            self.replay(&record.key, record.value.as_deref()).unwrap();
            context.records.push(record);
        }
        context.replies.push((reply_to, self.0));
    }

    fn is_glance(request: &Option<usize>) -> bool {
        *request == Some(0)
    }

    fn handle_loaded(&mut self, _: &mut Context<'_, usize>) {}

    fn handle_metadata(&mut self, _: &mut Context<'_, usize>, _: &Delta) {}

    fn next_deadline(&self) -> Option<Duration> {
        None
    }

    fn handle_timers(&mut self, _: &mut Context<'_, usize>) {}
}

/// A coordinator, and a log whose high watermark moves only when told to.
struct Scenario {
    runtime: Runtime<Register>,
    log: Vec<Record>,
    now: Now,
}

impl Scenario {
    fn serving() -> Self {
        let mut scenario = Self { runtime: Runtime::new(Duration::from_secs(5)), log: Vec::new(), now: Now::default() };
        scenario.lead(0);
        scenario.commit(0);
        scenario
    }

    fn event<T>(&mut self, event: impl FnOnce(&mut Runtime<Register>, Surroundings<'_>) -> T) -> T {
        let around = Surroundings { now: self.now, image: &Image::default(), random: &mut || 0, max_write_bytes: 150 };
        event(&mut self.runtime, around)
    }

    fn lead(&mut self, epoch: i32) {
        self.runtime.handle_gained(LeaderEpoch(epoch), Register::default());
        self.log.iter().for_each(|record| self.runtime.replay(None, &record.key, record.value.as_deref()).unwrap());
        self.runtime.handle_replayed(Offset(self.log.len() as i64));
    }

    fn ask(&mut self, request: Option<usize>) -> ReplyTo {
        self.event(|runtime, around| runtime.handle_request(around, request))
    }

    fn append(&mut self) {
        let write = self.runtime.take_write().unwrap();
        self.log.extend(write.batches.into_iter().flat_map(Batch::into_records));
        self.runtime.handle_written(write.id, Offset(self.log.len() as i64));
    }

    fn commit(&mut self, high_watermark: i64) {
        self.event(|runtime, around| runtime.handle_high_watermark(around, Offset(high_watermark)));
    }

    fn answers(&mut self) -> Vec<Answer<usize>> {
        self.runtime.take_answers()
    }
}

#[test]
fn neither_a_writer_nor_a_later_reader_hears_before_the_high_watermark_passes() {
    let mut scenario = Scenario::serving();
    let (early, first) = (scenario.ask(None), scenario.ask(Some(2)));
    scenario.append();
    let (read, second) = (scenario.ask(None), scenario.ask(Some(1)));
    scenario.append();
    assert_eq!(scenario.answers(), [(early, Ok(0))]);

    scenario.commit(1);
    assert_eq!(scenario.answers(), []);
    scenario.commit(2);
    assert_eq!(scenario.answers(), [(first, Ok(2)), (read, Ok(2))]);
    scenario.commit(3);
    assert_eq!(scenario.answers(), [(second, Ok(1))]);
}

#[test]
fn a_new_epoch_forgets_what_was_never_committed_and_shows_it_to_nobody() {
    let mut scenario = Scenario::serving();
    let (write, read) = (scenario.ask(Some(3)), scenario.ask(None));
    let lost = scenario.runtime.take_write().unwrap();
    scenario.lead(1);
    scenario.commit(0);
    assert_eq!(scenario.answers(), [(write, Err(Ending::NotCoordinator)), (read, Err(Ending::NotCoordinator))]);

    let (read, write) = (scenario.ask(None), scenario.ask(Some(1)));
    scenario.runtime.handle_written(lost.id, Offset(0));
    assert_eq!(scenario.answers(), [(read, Ok(0))], "the old term's write acknowledges nothing of the new one's");
    scenario.append();
    scenario.commit(1);
    assert_eq!(scenario.answers(), [(write, Ok(1))]);
}

#[test]
fn a_new_leader_loads_to_the_log_end_and_serves_once_that_is_committed() {
    let mut scenario = Scenario::serving();
    scenario.ask(Some(2));
    scenario.append();
    scenario.lead(1);
    scenario.commit(1);
    scenario.answers();

    let early = scenario.ask(None);
    scenario.commit(2);
    let late = scenario.ask(None);
    assert_eq!(scenario.answers(), [(early, Err(Ending::Loading)), (late, Ok(2))]);
}

#[test]
fn losing_the_partition_turns_everyone_away() {
    let mut scenario = Scenario::serving();
    let write = scenario.ask(Some(1));
    scenario.runtime.handle_lost(Ending::NotCoordinator);
    let read = scenario.ask(None);
    assert_eq!(scenario.answers(), [(write, Err(Ending::NotCoordinator)), (read, Err(Ending::NotCoordinator))]);
    assert_eq!(scenario.runtime.take_write(), None);
}

#[test]
fn a_reply_that_waits_too_long_is_given_up_once() {
    let mut scenario = Scenario::serving();
    let write = scenario.ask(Some(1));
    scenario.append();
    scenario.now.monotonic = scenario.runtime.next_deadline().unwrap();
    assert_eq!(scenario.now.monotonic, Duration::from_secs(5));

    scenario.event(Runtime::handle_timers);
    scenario.commit(1);
    assert_eq!(scenario.answers(), [(write, Err(Ending::Unavailable))]);
}

#[test]
fn a_transactions_records_share_a_batch_with_no_others_and_its_producer_is_busy_until_they_are_written() {
    let mut scenario = Scenario::serving();
    let [first, second] = [1, 2].map(|id| Producer { id: ProducerId(id), epoch: 0 });
    let protocol = ringmill_wire::transaction::Protocol::Explicit;
    let marker = Marker { producer: first, outcome: Outcome::Commit, coordinator_epoch: 0, protocol, serial: None };
    let record = || Record { key: Bytes::new(), value: None };
    let step = |scenario: &mut Scenario, step: Option<TransactionStep>| {
        let records = (step != Some(TransactionStep::End(marker))).then(record);
        scenario.event(|runtime, around| runtime.run(around, step, |_, context| context.records.extend(records)));
    };
    for producer in [Some(first), Some(first), None, Some(second)] {
        step(&mut scenario, producer.map(TransactionStep::Write));
    }
    let write = scenario.runtime.take_write().unwrap();
    let batch = |producer, count| Batch::Records(producer, vec![record(); count]);
    assert_eq!(write.batches, [batch(Some(first), 2), batch(None, 1), batch(Some(second), 1)]);

    step(&mut scenario, Some(TransactionStep::End(marker)));
    let busy = |scenario: &Scenario| [first, second].map(|producer| scenario.runtime.is_writing_for(producer.id));
    assert_eq!(busy(&scenario), [true, true]);
    scenario.runtime.handle_written(write.id, Offset(4));
    assert_eq!(busy(&scenario), [true, false]);
    scenario.append();
    assert_eq!(busy(&scenario), [false, false]);
}

#[test]
fn events_share_batches_and_only_an_outsized_one_is_split() {
    let mut scenario = Scenario::serving();
    for records in [1, 2, 3, 6] {
        scenario.ask(Some(records));
    }
    let batches = scenario.runtime.take_write().unwrap().batches;
    assert_eq!(batches.into_iter().map(|batch| batch.into_records().len()).collect::<Vec<_>>(), [3, 3, 4, 2]);
}

#[test]
fn a_glance_waits_for_no_commit() {
    let mut scenario = Scenario::serving();
    let [write, glance, read] = [Some(1), Some(0), None].map(|request| scenario.ask(request));
    assert_eq!(scenario.runtime.take_answers(), [(glance, Ok(1))]);
    scenario.append();
    scenario.commit(1);
    assert_eq!(scenario.runtime.take_answers(), [(write, Ok(1)), (read, Ok(1))]);
}
