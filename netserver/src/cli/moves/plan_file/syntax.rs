//! A plan's JSON. It is read by visitors, since a tree of values would hide a repeated key, and know no line numbers.

use std::collections::BTreeSet;
use std::fmt::{self, Formatter};

use ringmill_config::is_blank;
use ringmill_wire::BrokerId;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Unexpected, Visitor};

use crate::cli::moves::{Key, Placement, Plan, words};

pub(super) const VERSION: i32 = 1;
pub(super) const ANY_DIRECTORY: &str = "any";

#[derive(Default)]
pub(super) struct Document(pub(super) Plan);

#[derive(Default)]
struct Partitions(Plan);

struct Entry(Key, Placement);

#[derive(Default)]
struct EntryVisitor;

#[derive(Default)]
struct Whole(i32);

macro_rules! visited {
    ($($value:ty: $method:ident by $visitor:ty;)*) => {$(
        impl<'de> Deserialize<'de> for $value {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.$method(<$visitor>::default())
            }
        }
    )*};
}

visited! {
    Document: deserialize_map by Document;
    Partitions: deserialize_seq by Partitions;
    Entry: deserialize_map by EntryVisitor;
    Whole: deserialize_u64 by Whole;
}

impl<'de> Visitor<'de> for Document {
    type Value = Self;

    fn expecting(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str("an object with \"partitions\"")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let mut seen = Vec::new();
        while let Some(key) = next_key(&mut map, &["version", "partitions"], &mut seen)? {
            if key == "partitions" {
                self.0 = map.next_value::<Partitions>()?.0;
            } else if map.next_value::<Whole>()?.0 != VERSION {
                return Err(Error::custom(format_args!("the version must be {VERSION}")));
            }
        }
        Ok(self)
    }
}

impl<'de> Visitor<'de> for Partitions {
    type Value = Self;

    fn expecting(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str("a list of partitions")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(Entry(key, placement)) = list.next_element()? {
            if self.0.contains_key(&key) {
                return Err(Error::custom(format_args!("{} is named a second time", words::name(&key))));
            }
            self.0.insert(key, placement);
        }
        Ok(self)
    }
}

impl<'de> Visitor<'de> for EntryVisitor {
    type Value = Entry;

    fn expecting(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str("an object with \"topic\", \"partition\" and \"replicas\"")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Entry, A::Error> {
        let (mut topic, mut index, mut replicas, mut log_dirs, mut seen) = (None, None, None, None, Vec::new());
        while let Some(key) = next_key(&mut map, &["topic", "partition", "replicas", "log_dirs"], &mut seen)? {
            match key {
                "topic" => topic = Some(map.next_value::<String>()?.trim_matches(is_blank).to_owned()),
                "partition" => index = Some(map.next_value::<Whole>()?.0),
                "replicas" => replicas = Some(map.next_value::<Vec<Whole>>()?),
                _ => log_dirs = map.next_value()?,
            }
        }
        let missing = |key: &str| Error::custom(format_args!("\"{key}\" is missing from the entry that ends"));
        let key = (topic.ok_or_else(|| missing("topic"))?, index.ok_or_else(|| missing("partition"))?);
        let replicas = replicas.ok_or_else(|| missing("replicas"))?.into_iter().map(|id| BrokerId(id.0)).collect();
        match placement(replicas, log_dirs) {
            Ok(placement) => Ok(Entry(key, placement)),
            Err(flaw) => Err(Error::custom(format_args!("{} {flaw}", words::name(&key)))),
        }
    }
}

impl Visitor<'_> for Whole {
    type Value = Self;

    fn expecting(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str("a whole number from 0, with no quotation marks or decimal point")
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Self, E> {
        number.try_into().map(Self).map_err(|_| E::invalid_value(Unexpected::Unsigned(number), &"a smaller number"))
    }
}

fn next_key<'de, A: MapAccess<'de>>(
    map: &mut A,
    known: &[&'static str],
    seen: &mut Vec<&'static str>,
) -> Result<Option<&'static str>, A::Error> {
    let Some(written) = map.next_key::<String>()? else { return Ok(None) };
    let Some(key) = known.iter().find(|key| key.eq_ignore_ascii_case(written.trim_matches(is_blank))) else {
        return Err(Error::custom(format_args!("the key \"{written:.60}\" is none of {}", known.join(", "))));
    };
    if seen.contains(key) {
        return Err(Error::custom(format_args!("the key \"{key}\" is given a second time")));
    }
    seen.push(key);
    Ok(Some(key))
}

fn placement(replicas: Vec<BrokerId>, log_dirs: Option<Vec<String>>) -> Result<Placement, String> {
    let mut distinct = BTreeSet::new();
    if let Some(id) = replicas.iter().find(|id| !distinct.insert(**id)) {
        return Err(format!("names broker {id} twice"));
    }
    if replicas.is_empty() {
        return Err("has no replicas".to_owned());
    }
    if let Some(log_dirs) = log_dirs.as_ref().filter(|log_dirs| log_dirs.len() != replicas.len()) {
        return Err(format!("has {} but {} log_dirs", words::counted(replicas.len(), "replica"), log_dirs.len()));
    }
    let mut placement = Placement::on(replicas);
    for (id, path) in placement.replicas.iter().zip(log_dirs.iter().flatten()) {
        let path = path.trim_matches(is_blank);
        if path.starts_with('/') {
            placement.log_dirs.insert(*id, path.to_owned());
        } else if !path.eq_ignore_ascii_case(ANY_DIRECTORY) {
            return Err(format!("has the directory \"{path:.200}\", which is neither \"any\" nor an absolute path"));
        }
    }
    Ok(placement)
}
