//! Kafka's client quotas: whom they are set on, what they limit, and which of them a client falls under.

mod entity;
mod limits;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use imbl::OrdMap;

use self::entity::DEFAULT;
pub use self::entity::{CLIENT_ID, EntityParts, IP, QuotaEntity, USER};
pub use self::limits::{Limits, QuotaKey, Rate};
use crate::address::parse_address;

/// Which of a client's bytes are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Direction {
    /// Its Produce requests.
    Produce,
    /// The answers to its Fetch requests.
    Fetch,
}

/// The byte rate that a client falls under, and who shares it on one broker.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quota {
    /// Above zero.
    pub bytes_per_second: f64,
    /// Whether only clients of the same user share it.
    pub is_per_user: bool,
    /// Whether only clients of the same client id share it.
    pub is_per_client: bool,
}

/// All of a cluster's quotas. A clone costs one reference count, and does not see later changes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quotas(Arc<Tables>);

/// By name, with [`DEFAULT`] for the default. Nothing in them is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Tables {
    users: Table,
    clients: Table,
    clients_by_user: OrdMap<String, Table>,
    /// Each spelling of an address is an entity of its own, as in Kafka. The default has no address.
    spellings_by_address: OrdMap<Option<IpAddr>, Table>,
}

type Table = OrdMap<String, Limits>;

static NO_LIMITS: Limits = BTreeMap::new();

impl Quotas {
    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        let Tables { users, clients, clients_by_user, spellings_by_address } = &*self.0;
        users.is_empty() && clients.is_empty() && clients_by_user.is_empty() && spellings_by_address.is_empty()
    }

    /// Whether one is a clone of the other, with no change since. Equal quotas that were built apart are not the same.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The most specific rate that is set: the user's, then the default user's, then the client id's. A user's is that of
    /// this client id, then that of the default one, then its own.
    pub fn byte_rate(&self, direction: Direction, user: &str, client_id: &str) -> Option<Quota> {
        let key = match direction {
            Direction::Produce => QuotaKey::ProducerByteRate,
            Direction::Fetch => QuotaKey::ConsumerByteRate,
        };
        let find = |table: &Table, name: &str, is_per_user, is_per_client| {
            Some(Quota { bytes_per_second: table.get(name)?.get(&key)?.get(), is_per_user, is_per_client })
        };
        let of_client = |table: &Table, is_per_user| {
            [client_id, DEFAULT].into_iter().find_map(|name| find(table, name, is_per_user, true))
        };
        let of_user = |user: &str| {
            let with_client = self.0.clients_by_user.get(user).and_then(|table| of_client(table, true));
            with_client.or_else(|| find(&self.0.users, user, true, false))
        };
        of_user(user).or_else(|| of_user(DEFAULT)).or_else(|| of_client(&self.0.clients, false))
    }

    /// How many connections an address may open in a second: its own rate, or else the default one.
    pub fn connection_rate(&self, address: IpAddr) -> Option<f64> {
        [Some(address.to_canonical()), None].iter().find_map(|address| {
            let spellings = self.0.spellings_by_address.get(address)?.values();
            spellings.filter_map(|it| Some(it.get(&QuotaKey::ConnectionCreationRate)?.get())).min_by(f64::total_cmp)
        })
    }

    /// What is set on one entity.
    pub fn limits_of(&self, entity: &QuotaEntity) -> &Limits {
        let (table, name) = match entity {
            QuotaEntity::User(user) => (Some(&self.0.users), user),
            QuotaEntity::Client(client) => (Some(&self.0.clients), client),
            QuotaEntity::UserClient(user, client) => (self.0.clients_by_user.get(user), client),
            QuotaEntity::Ip(ip) => (self.0.spellings_by_address.get(&parse_address(ip)), ip),
        };
        table.and_then(|table| table.get(name)).unwrap_or(&NO_LIMITS)
    }

    /// Every entity that has any.
    pub fn iter(&self) -> impl Iterator<Item = (QuotaEntity, &Limits)> {
        fn each(table: &Table, entity: impl Fn(String) -> QuotaEntity) -> impl Iterator<Item = (QuotaEntity, &Limits)> {
            table.iter().map(move |(name, limits)| (entity(name.clone()), limits))
        }
        let pairs = self.0.clients_by_user.iter();
        each(&self.0.users, QuotaEntity::User)
            .chain(pairs.flat_map(|(user, table)| each(table, |client| QuotaEntity::UserClient(user.clone(), client))))
            .chain(each(&self.0.clients, QuotaEntity::Client))
            .chain(self.0.spellings_by_address.values().flat_map(|table| each(table, QuotaEntity::Ip)))
    }

    pub(crate) fn set(&mut self, entity: &QuotaEntity, limits: &Limits) -> Result<(), &'static str> {
        let is_sound = |(key, rate): (&QuotaKey, &Rate)| key.applies_to(entity) && key.check(*rate).is_ok();
        if !entity.is_sound() || !limits.iter().all(is_sound) {
            return Err("no such quota can be set");
        }
        let tables = Arc::make_mut(&mut self.0);
        match entity {
            QuotaEntity::User(user) => set(&mut tables.users, user, limits),
            QuotaEntity::Client(client) => set(&mut tables.clients, client, limits),
            QuotaEntity::UserClient(user, client) => set_in(&mut tables.clients_by_user, user, client, limits),
            QuotaEntity::Ip(ip) => set_in(&mut tables.spellings_by_address, &parse_address(ip), ip, limits),
        }
        Ok(())
    }
}

fn set(table: &mut Table, name: &str, limits: &Limits) {
    if limits.is_empty() {
        table.remove(name);
    } else {
        table.insert(name.to_owned(), limits.clone());
    }
}

fn set_in<K: Ord + Clone>(tables: &mut OrdMap<K, Table>, key: &K, name: &str, limits: &Limits) {
    let table = tables.entry(key.clone()).or_default();
    set(table, name, limits);
    if table.is_empty() {
        tables.remove(key);
    }
}
