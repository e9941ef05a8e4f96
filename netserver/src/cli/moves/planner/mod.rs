//! Where replicas should be. It sees no cluster: lists of brokers and partitions go in, and replica lists come out.
//!
//! In the order of their weight: each partition gets its number of replicas on permitted brokers; none is spread over
//! fewer racks than before, if that can be helped; the brokers' counts are as even as that allows; and the fewest
//! replicas are copied. Then the preferred leaders are evened out by the fewest reorderings.

mod levelling;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub(super) use self::levelling::Effort;
use self::levelling::{Item, Places, level};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// It may gain and lose replicas.
    Open,
    /// It keeps what it has and gains nothing, as it is down.
    Closed,
    /// It must lose them all.
    Leaving,
}

#[derive(Clone, Debug)]
pub(super) struct Broker<'a> {
    pub(super) id: i32,
    pub(super) rack: Option<&'a str>,
    pub(super) role: Role,
}

#[derive(Clone, Debug)]
pub(super) struct Partition<'a> {
    pub(super) topic: &'a str,
    /// The preferred leader first. One that is not among the brokers counts as leaving.
    pub(super) replicas: Vec<i32>,
    pub(super) wanted_replicas: usize,
    /// It counts towards its brokers' loads, and stays as it is.
    pub(super) is_frozen: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct TooFewBrokers {
    /// Its place in the list.
    pub(super) partition: usize,
    pub(super) available: usize,
}

/// Each partition's new replicas. Between equals, an earlier broker gains first. A topic's partitions must be adjacent.
pub(super) fn plan(
    brokers: &[Broker],
    partitions: &[Partition],
    effort: Effort,
) -> Result<Vec<Vec<i32>>, TooFewBrokers> {
    let site = Site::new(brokers);
    let order = interleaved(partitions);
    let frozen = partitions.iter().filter(|partition| partition.is_frozen);

    let mut loads = site.count(partitions.iter().flat_map(|partition| &partition.replicas));
    let mut items = Vec::with_capacity(order.len());
    for &index in &order {
        let too_few = |available| TooFewBrokers { partition: index, available };
        items.push(site.place(&partitions[index], &mut loads).map_err(too_few)?);
    }
    let floors: Vec<_> = items.iter().map(|item| site.spread(item.held.iter().copied())).collect();
    level(&mut items, &mut loads, effort, |item, held, from, to| {
        site.racks[from] == site.racks[to]
            || site.spread(held.iter().map(|holder| if *holder == from { to } else { *holder })) >= floors[item]
    });

    let mut lists: Vec<_> = items.iter().map(in_old_order).collect();
    let mut leads = site.count(frozen.filter_map(|partition| partition.replicas.first()));
    let mut leaderships = Vec::with_capacity(order.len());
    for (list, index) in lists.iter().zip(&order) {
        let before = partitions[*index].replicas.first().and_then(|id| site.place_of(*id));
        let home = Places::from_iter(before.filter(|before| list.contains(before)));
        let leader = home.iter().chain(list.iter().find(|place| **place < site.open)).next().unwrap_or(&list[0]);
        leads.get_mut(*leader).into_iter().for_each(|count| *count += 1);
        leaderships.push(Item { held: Places::from_slice(&[*leader]), home });
    }
    level(&mut leaderships, &mut leads, effort, |item, _, _, to| lists[item].contains(&to));

    let mut planned: Vec<_> = partitions.iter().map(|partition| partition.replicas.clone()).collect();
    for ((list, leadership), index) in lists.iter_mut().zip(leaderships).zip(order) {
        list.sort_by_key(|place| *place != leadership.held[0]);
        planned[index] = list.iter().map(|place| site.brokers[*place].id).collect();
    }
    Ok(planned)
}

/// The brokers, the open ones first.
struct Site<'a> {
    brokers: Vec<&'a Broker<'a>>,
    open: usize,
    places: BTreeMap<i32, usize>,
    /// A number for each one's rack. Those with none share one.
    racks: Vec<usize>,
}

impl<'a> Site<'a> {
    fn new(brokers: &'a [Broker<'a>]) -> Self {
        let mut brokers: Vec<_> = brokers.iter().collect();
        brokers.sort_by_key(|broker| broker.role);
        let mut numbers = BTreeMap::new();
        Self {
            open: brokers.iter().filter(|broker| broker.role == Role::Open).count(),
            places: brokers.iter().zip(0..).map(|(broker, place)| (broker.id, place)).collect(),
            racks: brokers
                .iter()
                .zip(0..)
                .map(|(broker, place)| *numbers.entry(broker.rack).or_insert(place))
                .collect(),
            brokers,
        }
    }

    fn place_of(&self, id: i32) -> Option<usize> {
        self.places.get(&id).copied()
    }

    /// How often each open broker is named.
    fn count<'i>(&self, ids: impl Iterator<Item = &'i i32>) -> Vec<usize> {
        let mut counts = vec![0; self.open];
        ids.filter_map(|id| self.place_of(*id)).filter(|place| *place < self.open).for_each(|place| counts[place] += 1);
        counts
    }

    fn spread(&self, places: impl Iterator<Item = usize>) -> usize {
        let mut racks: Places = places.map(|place| self.racks[place]).collect();
        racks.sort_unstable();
        racks.dedup();
        racks.len()
    }

    /// A first choice, which copies no more than it must. If there is none, the error is how many brokers could serve.
    fn place(&self, partition: &Partition, loads: &mut [usize]) -> Result<Item, usize> {
        let wanted = partition.wanted_replicas;
        let home: Places = partition.replicas.iter().filter_map(|id| self.place_of(*id)).collect();
        let stays = |place: &usize| self.brokers[*place].role != Role::Leaving;
        if home.len() == wanted && home.iter().all(stays) {
            return Ok(Item { held: home.clone(), home });
        }
        home.iter().filter(|place| **place < self.open).for_each(|place| loads[*place] -= 1);
        let racks_before = self.spread(home.iter().copied());
        let mut held = Places::new();
        while held.len() < wanted {
            let lacks_racks = self.spread(held.iter().copied()) < racks_before;
            let rank = |place: &usize| {
                let shares_rack = held.iter().any(|holder| self.racks[*holder] == self.racks[*place]);
                let (is_new, is_down) = (!home.contains(place), *place >= self.open);
                let follows = home.first() != Some(place);
                (lacks_racks && shares_rack, is_new, shares_rack, is_down, follows, loads.get(*place).copied())
            };
            let candidates = home.iter().copied().filter(stays).chain(0..self.open);
            let best = candidates.filter(|place| !held.contains(place)).min_by_key(rank).ok_or(held.len())?;
            loads.get_mut(best).into_iter().for_each(|load| *load += 1);
            held.push(best);
        }
        Ok(Item { home, held })
    }
}

/// The partitions that may move, so ordered that any stretch has a like share of each topic. Otherwise a new broker
/// would get the whole of the first topics, and nothing of the others.
fn interleaved(partitions: &[Partition]) -> Vec<usize> {
    const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
    let mut keys = Vec::with_capacity(partitions.len());
    for (topic, number) in partitions.chunk_by(|one, next| one.topic == next.topic).zip(0..) {
        let phase = (f64::from(number) * GOLDEN_RATIO).fract();
        keys.extend((0..topic.len()).map(|index| (index as f64 + phase) / topic.len() as f64));
    }
    let mut order = Vec::from_iter((0..partitions.len()).filter(|index| !partitions[*index].is_frozen));
    order.sort_by(|one, other| keys[*one].total_cmp(&keys[*other]));
    order
}

/// Replicas that stay keep their order, and a new one takes the place of one that goes.
fn in_old_order(Item { home, held }: &Item) -> Places {
    let mut new = held.iter().copied().filter(|place| !home.contains(place));
    let mut list: Places =
        home.iter().filter_map(|old| if held.contains(old) { Some(*old) } else { new.next() }).collect();
    list.extend(new);
    list
}
