//! Looking offsets up at the partitions' leaders.

use std::collections::{BTreeMap, BTreeSet};

use ringmill_net::client::requests::{self, EARLIEST, LATEST};
use ringmill_wire::messages::ListOffsetsRequest;
use ringmill_wire::{BrokerId, ErrorCode, Offset};

use super::{Fault, GLANCE, Remote, check};
use crate::cli::Failure;

/// A topic's name and a partition's number.
pub(in crate::cli) type Place = (String, i32);

/// Whether open and aborted transactions count. The numbers are the protocol's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::cli) enum Isolation {
    Uncommitted = 0,
    Committed = 1,
}

/// A lookup in many partitions, which keeps what each attempt has found.
struct Lookup {
    time: i64,
    isolation: Isolation,
    found: BTreeMap<Place, Offset>,
    /// The partitions yet to answer, each with what stopped it last.
    open: BTreeMap<Place, Fault>,
}

impl Remote {
    /// In each partition, the offset of the first record dated `time` or later. One with no such record is left out.
    pub(crate) fn offsets(
        &mut self,
        places: &BTreeSet<Place>,
        time: i64,
        isolation: Isolation,
    ) -> Result<BTreeMap<Place, Offset>, Failure> {
        let mut lookup = Lookup::new(places, time, isolation);
        let outcome = self.persist(|remote| {
            lookup.attempt(remote)?;
            lookup.worst().map_or(Ok(()), |(_, fault)| Err(fault.clone()))
        });
        match (outcome, lookup.worst()) {
            (Err(fault), Some(((topic, index), _))) => {
                Err(fault.during(format_args!("look up an offset in partition {index} of {topic}")))
            }
            _ => Ok(lookup.found),
        }
    }

    /// Where each of the partitions starts and ends.
    pub(crate) fn bounds(
        &mut self,
        places: &BTreeSet<Place>,
        isolation: Isolation,
    ) -> Result<BTreeMap<Place, (Offset, Offset)>, Failure> {
        let (starts, ends) = (self.offsets(places, EARLIEST, isolation)?, self.offsets(places, LATEST, isolation)?);
        let bounds = |place: &Place| {
            let (start, end) = (*starts.get(place)?, *ends.get(place)?);
            Some((place.clone(), (start, end.max(start))))
        };
        let garbled = || Fault::Garbled("a partition has no start or no end".into()).during("look up offsets");
        places.iter().map(bounds).collect::<Option<_>>().ok_or_else(garbled)
    }

    /// As [`Self::offsets`], for those partitions that can tell at once. None that is offline or gone is waited for.
    pub(crate) fn known_offsets(&mut self, places: &BTreeSet<Place>, time: i64) -> BTreeMap<Place, Offset> {
        let mut lookup = Lookup::new(places, time, Isolation::Uncommitted);
        let _ = self.persist_for(GLANCE, |remote| {
            lookup.attempt(remote)?;
            lookup.open.retain(|_, fault| fault.is_passing() && fault.code() != Some(ErrorCode::LeaderNotAvailable));
            lookup.worst().map_or(Ok(()), |(_, fault)| Err(fault.clone()))
        });
        lookup.found
    }
}

impl Lookup {
    fn new(places: &BTreeSet<Place>, time: i64, isolation: Isolation) -> Self {
        let open = places.iter().map(|place| (place.clone(), ErrorCode::OffsetNotAvailable.into())).collect();
        Self { time, isolation, found: BTreeMap::new(), open }
    }

    /// A partition that has not answered: one that never will, if there is such.
    fn worst(&self) -> Option<(&Place, &Fault)> {
        self.open.iter().min_by_key(|(_, fault)| fault.is_passing())
    }

    fn attempt(&mut self, remote: &mut Remote) -> Result<(), Fault> {
        let mut names: Vec<_> = self.open.keys().map(|(topic, _)| topic.as_str()).collect();
        names.dedup();
        let topics = remote.topics(Some(&names))?;

        let mut asked = BTreeMap::<BrokerId, Vec<Place>>::new();
        for (place @ (name, index), fault) in &mut self.open {
            let topic = topics.get(name).filter(|topic| topic.partition(*index).is_some());
            match topic.ok_or(ErrorCode::UnknownTopicOrPartition.into()).and_then(|topic| topic.leader(*index)) {
                Ok(leader) => asked.entry(leader).or_default().push(place.clone()),
                Err(cause) => *fault = cause,
            }
        }
        let request = |places: &[Place]| {
            let of_topic = |places: &[Place]| {
                let times = places.iter().map(|(_, index)| (*index, self.time));
                requests::list_offsets(&topics[&places[0].0].reference(), times).topics
            };
            ListOffsetsRequest::default()
                .with_replica_id(BrokerId::NONE.0.into())
                .with_isolation_level(self.isolation as i8)
                .with_timeout_ms(remote.timeout_ms())
                .with_topics(places.chunk_by(|a, b| a.0 == b.0).flat_map(of_topic).collect())
        };
        let requests = asked.iter().map(|(leader, places)| (*leader, request(places))).collect();

        for (leader, answer) in remote.call_each(requests) {
            let topics = answer.map(|response| response.topics).unwrap_or_else(|fault| {
                self.open.extend(asked[&leader].iter().map(|place| (place.clone(), fault.clone())));
                Vec::new()
            });
            for (topic, answer) in topics.iter().flat_map(|topic| topic.partitions.iter().map(move |one| (topic, one)))
            {
                self.note((topic.name.to_string(), answer.partition_index), answer.error_code, Offset(answer.offset));
            }
        }
        Ok(())
    }

    fn note(&mut self, place: Place, error_code: i16, offset: Offset) {
        if self.open.remove(&place).is_none() {
            return;
        }
        match check(error_code, None) {
            Ok(()) => self.found.extend((offset >= Offset(0)).then_some((place, offset))),
            Err(fault) => drop(self.open.insert(place, fault.at_leader())),
        }
    }
}
