//! Following some partitions of a topic from leader to leader.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ringmill_net::client::requests;
use ringmill_wire::messages::fetch_response::PartitionData;
use ringmill_wire::messages::{FetchRequest, FetchResponse};
use ringmill_wire::{ApiError, BrokerId, ErrorCode, LeaderEpoch, Offset};

use super::printer::Printer;
use super::records::visit_records;
use crate::cli::Failure;
use crate::cli::remote::{Fault, Isolation, Remote, Topic, check};
use crate::cli::terminal::{plain, remark};

/// From each broker at a time.
const FETCH_BYTES: i32 = 8 << 20;
/// A round lasts until every broker has answered, so this is also how long a record may wait to be shown.
const IDLE_WAIT_MS: i32 = 200;
const TROUBLED_PAUSE: Duration = Duration::from_millis(100);
/// How often to look for new partitions.
const REFRESH_INTERVAL: Duration = Duration::from_secs(5);

/// How far one partition has been read.
pub(super) struct Cursor {
    position: Offset,
    end: Option<Offset>,
    troubled_since: Option<Instant>,
}

impl Cursor {
    pub(super) fn new(position: Offset, end: Option<Offset>) -> Self {
        Self { position, end, troubled_since: None }
    }

    fn has_more(&self) -> bool {
        self.end.is_none_or(|end| self.position < end)
    }
}

pub(super) struct Reader {
    remote: Remote,
    topic: Topic,
    refreshed: Instant,
    cursors: BTreeMap<i32, Cursor>,
    isolation: Isolation,
    takes_new_partitions: bool,
    rounds: usize,
    is_idle: bool,
}

impl Reader {
    pub(super) fn new(
        remote: Remote,
        topic: Topic,
        cursors: BTreeMap<i32, Cursor>,
        isolation: Isolation,
        takes_new_partitions: bool,
    ) -> Self {
        let refreshed = Instant::now();
        Self { remote, topic, refreshed, cursors, isolation, takes_new_partitions, rounds: 0, is_idle: false }
    }

    pub(super) fn has_more(&self) -> bool {
        self.cursors.values().any(Cursor::has_more)
    }

    /// One fetch from each leader. A partition with no leader holds no other back, and fails once the timeout is over.
    pub(super) fn read(&mut self, printer: &mut Printer) -> Result<(), Failure> {
        let answers = self.fetch();
        let mut is_troubled = false;
        self.is_idle = true;
        for (index, answer) in answers {
            if !printer.wants_more() {
                return Ok(());
            }
            if let Err(fault) = answer.and_then(|data| self.take(index, &data, printer)) {
                self.bear(index, &fault)?;
                is_troubled = true;
            }
        }
        if self.is_idle && !is_troubled {
            // Short of a known end there must be records, and to wait for them for good would hang a script.
            let stalled = self.cursors.iter().find(|(_, cursor)| cursor.end.is_some() && cursor.has_more());
            if let Some((&index, _)) = stalled {
                let cause = ApiError::new(ErrorCode::OffsetNotAvailable, "its leader gives no more, short of its end");
                self.bear(index, &Fault::Refused(cause))?;
            }
        }
        if is_troubled && self.is_idle {
            std::thread::sleep(TROUBLED_PAUSE);
        }
        if is_troubled || (self.takes_new_partitions && self.refreshed.elapsed() > REFRESH_INTERVAL) {
            self.refresh()?;
        }
        Ok(())
    }

    fn fetch(&mut self) -> BTreeMap<i32, Result<PartitionData, Fault>> {
        let (mut by_leader, mut answers) = (BTreeMap::<BrokerId, Vec<(i32, Offset)>>::new(), BTreeMap::new());
        for (index, cursor) in self.cursors.iter().filter(|(_, cursor)| cursor.has_more()) {
            match self.topic.leader(*index) {
                Ok(leader) => by_leader.entry(leader).or_default().push((*index, cursor.position)),
                Err(fault) => drop(answers.insert(*index, Err(fault))),
            }
        }
        self.rounds += 1;
        let requests = by_leader.iter().map(|(leader, positions)| (*leader, self.request(positions))).collect();
        for (leader, answer) in self.remote.call_each(requests) {
            let partitions = |response: FetchResponse| {
                check(response.error_code, None).map_err(Fault::at_leader)?;
                let partitions = response.responses.into_iter().flat_map(|topic| topic.partitions);
                Ok(partitions.map(|data| (data.partition_index, data)).collect::<BTreeMap<_, _>>())
            };
            let mut partitions = answer.and_then(partitions);
            for (index, _) in &by_leader[&leader] {
                // A broker that throttles answers with no partitions.
                let answer = partitions.as_mut().map(|partitions| partitions.remove(index).unwrap_or_default());
                answers.insert(*index, answer.map_err(|fault| fault.clone()));
            }
        }
        answers
    }

    fn request(&self, positions: &[(i32, Offset)]) -> FetchRequest {
        let mut request = requests::fetch(&self.topic.reference(), positions.to_vec());
        let partitions = &mut request.topics[0].partitions;
        // Only the first partition with records may exceed the limits, so each must have its turn at the front.
        partitions.rotate_left(self.rounds % positions.len());
        for asked in partitions {
            let epoch = self.topic.partition(asked.partition).map_or(LeaderEpoch::NONE, |known| known.leader_epoch);
            asked.current_leader_epoch = epoch.0;
        }
        let wait_ms = if self.is_idle { IDLE_WAIT_MS.min(self.remote.timeout_ms()) } else { 0 };
        request.with_max_bytes(FETCH_BYTES).with_max_wait_ms(wait_ms).with_isolation_level(self.isolation as i8)
    }

    fn take(&mut self, index: i32, data: &PartitionData, printer: &mut Printer) -> Result<(), Fault> {
        check(data.error_code, None).map_err(Fault::at_leader)?;
        let Some(cursor) = self.cursors.get_mut(&index) else { return Ok(()) };
        let wanted = cursor.position..cursor.end.unwrap_or(Offset(i64::MAX));
        let next = visit_records(data, wanted, |record| printer.print(index, record))?;
        self.is_idle &= next == cursor.position;
        if next > cursor.position || cursor.end.is_none() {
            (cursor.position, cursor.troubled_since) = (next, None);
        }
        Ok(())
    }

    /// Fails unless the partition may yet go on.
    fn bear(&mut self, index: i32, fault: &Fault) -> Result<(), Failure> {
        let Some(cursor) = self.cursors.get_mut(&index) else { return Ok(()) };
        let partition = format!("partition {index} of {}", plain(&self.topic.name));
        if fault.code() == Some(ErrorCode::OffsetOutOfRange) {
            let bounds = self.remote.bounds(&[(self.topic.name.clone(), index)].into(), self.isolation)?;
            if let Some((start, _)) = bounds.into_values().find(|(start, _)| cursor.position < *start) {
                let (first, last) = (cursor.position, start.0 - 1);
                remark(format_args!(
                    "warning: offsets {first} to {last} of {partition} were deleted before their turn"
                ));
                cursor.position = start;
                return Ok(());
            }
        }
        let since = *cursor.troubled_since.get_or_insert_with(Instant::now);
        if fault.is_passing() && since.elapsed() < self.remote.timeout() {
            return Ok(());
        }
        Err(self.remote.explain(fault.clone()).during(format_args!("read {partition} at offset {}", cursor.position)))
    }

    fn refresh(&mut self) -> Result<(), Failure> {
        let refreshed = self.remote.persist(|remote| remote.refresh(&mut self.topic));
        refreshed.map_err(|fault| fault.during(format_args!("read topic {}", self.topic.name)))?;
        self.refreshed = Instant::now();
        for partition in self.topic.partitions.iter().filter(|_| self.takes_new_partitions) {
            self.cursors.entry(partition.index).or_insert_with(|| Cursor::new(Offset(0), None));
        }
        Ok(())
    }
}
