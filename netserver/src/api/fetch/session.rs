//! Fetch sessions, by which a client names only the partitions that have changed, and hears only of those.
//!
//! A session belongs to its connection. A client that reconnects is told that it is not found, and opens another, as
//! it does when Kafka evicts one.

use std::cell::Cell;
use std::rc::Rc;

use indexmap::IndexMap;
use ringmill_shard::{Route, Wanted};
use ringmill_wire::fetch::{self, PartitionResponse};
use ringmill_wire::topic::MAX_NAME_LENGTH;
use ringmill_wire::{ErrorCode, Offset, StrBytes, TopicRange, TopicRanges, TopicRef};
use rustc_hash::FxHashSet;

use super::{Needs, Targets};
use crate::api::{Client, text};

const NO_SESSION: i32 = -1;
const NEW_SESSION: i32 = 0;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;
/// The partitions that one shard's sessions may hold in all, at about 200 bytes each.
const MAX_PARTITIONS: usize = 100_000;

/// How many more sessions a shard has room for. A client that gets none sends full requests.
pub(crate) struct SessionSlots {
    /// Negative once more sessions have moved in than the shard would have opened.
    sessions: Cell<isize>,
    partitions: Cell<usize>,
}

impl SessionSlots {
    pub(crate) fn new(sessions: usize) -> Self {
        Self { sessions: Cell::new(sessions as isize), partitions: Cell::new(MAX_PARTITIONS) }
    }
}

struct Cached {
    request: fetch::Partition,
    /// The name that the topic had when it was last found.
    name: Option<StrBytes>,
    /// The high watermark and log start that the client was last told.
    told: Option<(Offset, Offset)>,
    had_records: bool,
}

/// A session apart from any shard.
pub(crate) struct SessionState {
    id: i32,
    next_epoch: i32,
    by_topic_id: bool,
    partitions: IndexMap<(TopicRef, i32), Cached>,
}

pub(crate) struct Session {
    state: SessionState,
    slot: Slot,
}

/// A session's part of its shard's room. Dropping it gives that back.
struct Slot {
    slots: Rc<SessionSlots>,
    partitions: usize,
}

impl Slot {
    fn take(slots: &Rc<SessionSlots>) -> Self {
        slots.sessions.set(slots.sessions.get() - 1);
        Self { slots: slots.clone(), partitions: 0 }
    }

    /// The most partitions that it could hold now.
    fn room(&self) -> usize {
        self.slots.partitions.get() + self.partitions
    }

    /// False if there is no room for so many.
    fn resize(&mut self, partitions: usize) -> bool {
        let Some(left) = self.room().checked_sub(partitions) else { return false };
        self.slots.partitions.set(left);
        self.partitions = partitions;
        true
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.slots.sessions.set(self.slots.sessions.get() + 1);
        self.resize(0);
    }
}

/// Opens, continues or closes the connection's session as the request says, and returns what is to be read.
/// Each of its topics is judged anew, so a right that is withdrawn stops it.
pub(super) fn targets(
    client: &mut Client<'_>,
    request: &fetch::Request,
    version: i16,
    needs: Needs,
) -> Result<Targets, ErrorCode> {
    let find = |topic: &TopicRef| client.access.route(needs?, topic);
    let (server, current) = (client.server, &mut client.fetch_session);
    let by_topic_id = version >= FIRST_VERSION_WITH_TOPIC_IDS;
    match request.session_epoch {
        NO_SESSION => drop(current.take_if(|session| session.state.id == request.session_id)),
        NEW_SESSION => {
            *current = None;
            let id = (server.rt().random_u64() % i32::MAX as u64) as i32 + 1;
            let state = SessionState { id, next_epoch: 1, by_topic_id, partitions: IndexMap::new() };
            *current = Session::seat(state, &server.session_slots).filter(|_| server.session_slots.sessions.get() >= 0);
            current.take_if(|session| request.partitions.is_empty() || !session.update(request));
        }
        epoch => {
            let session = current.as_mut().filter(|session| session.state.id == request.session_id);
            let session = session.ok_or(ErrorCode::FetchSessionIdNotFound)?;
            if epoch != session.state.next_epoch {
                return Err(ErrorCode::InvalidFetchSessionEpoch);
            } else if by_topic_id != session.state.by_topic_id {
                return Err(ErrorCode::FetchSessionTopicIdError);
            } else if !session.update(request) {
                *current = None;
                return Err(ErrorCode::FetchSessionIdNotFound);
            }
            session.state.next_epoch = epoch.checked_add(1).unwrap_or(1);
            // As in Kafka, a session ends with its last partition.
            current.take_if(|session| session.state.partitions.is_empty());
        }
    }
    Ok(match current {
        Some(session) if request.session_epoch != NO_SESSION => session.targets(find),
        _ if request.session_epoch > NEW_SESSION => Targets { topics: TopicRanges::new(), wanted: Vec::new() },
        _ => requested(request, find),
    })
}

/// A partition that is named again is read once, as in Kafka.
fn requested(request: &fetch::Request, find: impl Fn(&TopicRef) -> Result<Rc<Route>, ErrorCode>) -> Targets {
    let mut targets = Targets { topics: TopicRanges::new(), wanted: Vec::with_capacity(request.partitions.len()) };
    let (mut seen, may_repeat) = (FxHashSet::default(), request.partitions.len() > 1);
    for range in &request.topics {
        let (route, first) = (find(&range.topic), targets.wanted.len());
        let wanted = request.partitions[range.partitions.clone()].iter().map(|partition| want(&route, partition));
        let mut is_repeat = |wanted: &Wanted| may_repeat && wanted.partition.is_ok_and(|owned| !seen.insert(owned.id));
        targets.wanted.extend(wanted.filter(|wanted| !is_repeat(wanted)));
        targets.topics.push(TopicRange { topic: range.topic.clone(), partitions: first..targets.wanted.len() });
    }
    targets
}

/// No topic has such a name, and it is not worth hashing for each partition.
fn is_overlong(topic: &TopicRef) -> bool {
    matches!(topic, TopicRef::Name(name) if name.len() > MAX_NAME_LENGTH)
}

fn want(route: &Result<Rc<Route>, ErrorCode>, request: &fetch::Partition) -> Wanted {
    let partition = route.as_ref().map_err(|error| *error).and_then(|route| route.partition(request.index));
    Wanted { partition, request: *request }
}

impl Session {
    /// `None` if the shard has no room for its partitions.
    pub(crate) fn seat(state: SessionState, slots: &Rc<SessionSlots>) -> Option<Self> {
        let mut slot = Slot::take(slots);
        slot.resize(state.partitions.len()).then_some(Self { state, slot })
    }

    pub(crate) fn unseat(self) -> SessionState {
        self.state
    }

    pub(super) fn id(&self) -> i32 {
        self.state.id
    }

    pub(super) fn partition_count(&self) -> usize {
        self.state.partitions.len()
    }

    /// Takes in a request's changes. False if the shard has no room for them.
    fn update(&mut self, request: &fetch::Request) -> bool {
        if request.partitions.len() > self.slot.room() {
            return false;
        }
        for range in &request.topics {
            let topic = match &range.topic {
                topic if is_overlong(topic) => return false,
                TopicRef::Name(name) => TopicRef::Name(text(name)),
                TopicRef::Id(id) => TopicRef::Id(*id),
            };
            for &request in &request.partitions[range.partitions.clone()] {
                let fresh = || Cached { request, name: None, told: None, had_records: false };
                self.state.partitions.entry((topic.clone(), request.index)).or_insert_with(fresh).request = request;
            }
        }
        let mut forgotten = Vec::new();
        for range in request.forgotten_topics.iter().filter(|range| !is_overlong(&range.topic)) {
            let place_of = |index: &i32| self.state.partitions.get_index_of(&(range.topic.clone(), *index));
            forgotten.extend(request.forgotten_partitions[range.partitions.clone()].iter().filter_map(place_of));
        }
        if !forgotten.is_empty() {
            forgotten.sort_unstable();
            let mut places = 0..;
            self.state
                .partitions
                .retain(|_, _| places.next().is_some_and(|place| forgotten.binary_search(&place).is_err()));
            self.state.partitions.shrink_to_fit();
        }
        self.slot.resize(self.state.partitions.len())
    }

    fn targets(&mut self, find: impl Fn(&TopicRef) -> Result<Rc<Route>, ErrorCode>) -> Targets {
        let mut targets =
            Targets { topics: TopicRanges::new(), wanted: Vec::with_capacity(self.state.partitions.len()) };
        let mut route = Err(ErrorCode::UnknownServerError);
        for (place, ((topic, _), cached)) in self.state.partitions.iter_mut().enumerate() {
            match targets.topics.last_mut() {
                Some(range) if range.topic == *topic => range.partitions.end += 1,
                _ => {
                    targets.topics.push(TopicRange { topic: topic.clone(), partitions: place..place + 1 });
                    route = find(topic);
                }
            }
            let mut wanted = want(&route, &cached.request);
            match (&route, &cached.name) {
                (Ok(route), None) if self.state.by_topic_id => cached.name = Some(route.name.clone()),
                // The id was known, and has gone. The client is told whether its name has passed to another topic.
                (Err(ErrorCode::UnknownTopicId), Some(name)) => {
                    let successor = find(&TopicRef::Name(name.clone()));
                    wanted.partition = successor.and(Err(ErrorCode::InconsistentTopicId));
                }
                _ => {}
            }
            targets.wanted.push(wanted);
        }
        targets
    }

    /// Notes the response for the partition at `place` among the targets, and says whether the client needs it.
    pub(super) fn is_news(&mut self, place: usize, response: &PartitionResponse) -> bool {
        let cached = &mut self.state.partitions[place];
        let is_plain = !response.error.is_error()
            && response.diverging_epoch.is_none()
            && response.preferred_read_replica.is_none();
        let marks = is_plain.then_some((response.high_watermark, response.log_start_offset));
        cached.had_records = response.records_len > 0;
        std::mem::replace(&mut cached.told, marks) != marks || !is_plain || cached.had_records
    }

    /// Moves the partitions that were served to the back, so that the byte limit starves none.
    pub(super) fn rotate(&mut self) {
        if !self.state.partitions.values().map(|cached| cached.had_records).is_sorted() {
            self.state.partitions.sort_by(|_, a, _, b| a.had_records.cmp(&b.had_records));
        }
    }
}
