//! Small directories in Kafka's formats, built in memory. The tests of the command use them too.

use std::collections::BTreeMap;

use ringmill_wire::batch::{BatchBuilder, Codec, ValidBatch, marker_batch};
use ringmill_wire::transaction::{Marker, Outcome, Producer, Protocol};
use ringmill_wire::{DirectoryId, LeaderEpoch, Offset, ProducerId, TopicId};

/// A much-copied example, which no 16 bytes are spelt as.
pub const CLUSTER: &str = "MkU3OEVBNTcwNTJENDM2Qk";
pub const KRAFT_SEGMENT: &str = "data/__cluster_metadata-0/00000000000000000000.log";
pub const NEXT_PRODUCER_ID: i64 = 3000;
/// Further than an index can count.
pub const FAR: i64 = 5_000_000_000;
/// In 2100, so that no retention or timeout ends.
const TIMESTAMP: i64 = 4_102_444_800_000;

/// The fields of a record. Strings and lists are short, so each length is one byte or two.
#[derive(Default)]
pub struct Fields(pub Vec<u8>);

impl Fields {
    pub fn metadata(kind: u8, version: u8) -> Self {
        Self(vec![1, kind, version])
    }

    pub fn raw(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.extend(bytes.as_ref());
        self
    }

    pub fn i16(self, number: i16) -> Self {
        self.raw(number.to_be_bytes())
    }

    pub fn i32(self, number: i32) -> Self {
        self.raw(number.to_be_bytes())
    }

    pub fn i64(self, number: i64) -> Self {
        self.raw(number.to_be_bytes())
    }

    pub fn compact(self, text: &str) -> Self {
        self.raw([text.len() as u8 + 1]).raw(text)
    }

    pub fn plain(self, text: &str) -> Self {
        self.i16(text.len() as i16).raw(text)
    }

    pub fn ids(self, ids: &[i32]) -> Self {
        ids.iter().fold(self.raw([ids.len() as u8 + 1]), |fields, id| fields.i32(*id))
    }

    pub fn topic(self, name: &str) -> Self {
        self.raw(topic_id(name).0.as_bytes())
    }
}

pub fn topic_id(name: &str) -> TopicId {
    TopicId::from_random(name.bytes().fold(7, |hash: u128, byte| hash.wrapping_mul(131).wrapping_add(byte.into())))
}

fn directory_id(name: &str) -> DirectoryId {
    DirectoryId(topic_id(name).0)
}

pub fn broker(id: i32, directories: &[&str]) -> Fields {
    let fields = Fields::metadata(0, 3).i32(id).raw([0]).raw([9; 16]).i64(5);
    let fields = fields.raw([2]).compact("PLAINTEXT").compact("localhost").i16(9092).i16(0).raw([0]);
    let fields = fields.raw([1, 0, 1, 0]).raw([1, 0, 1 + 16 * directories.len() as u8, 1 + directories.len() as u8]);
    directories.iter().fold(fields, |fields, name| fields.raw(directory_id(name).0.as_bytes()))
}

pub fn topic(name: &str) -> Fields {
    Fields::metadata(2, 0).compact(name).topic(name).raw([0])
}

pub fn partition(name: &str, leader_epoch: i32) -> Fields {
    let fields = Fields::metadata(3, 0).i32(0).topic(name).ids(&[1]).ids(&[1]).ids(&[]).ids(&[]);
    fields.i32(1).i32(leader_epoch).i32(0).raw([0])
}

pub fn election(name: &str, leader: i32) -> Fields {
    Fields::metadata(5, 0).i32(0).topic(name).raw([1, 1, 4]).i32(leader)
}

pub fn config(resource_type: u8, name: &str, key: &str, value: &str) -> Fields {
    Fields::metadata(4, 0).raw([resource_type]).compact(name).compact(key).compact(value).raw([0])
}

/// It lets `User:ann` read `events`.
pub fn acl(id: u8, host: &str) -> Fields {
    let fields = Fields::metadata(18, 0).raw([id; 16]).raw([2]).compact("events").raw([3]);
    fields.compact("User:ann").compact(host).raw([3, 3, 0])
}

pub fn credential(user: &str, mechanism: u8, salt: &str) -> Fields {
    let fields = Fields::metadata(11, 0).compact(user).raw([mechanism]);
    fields.compact(salt).compact("stored").compact("server").i32(8192).raw([0])
}

/// With no value, it takes the quota away.
pub fn quota(kind: &str, name: &str, key: &str, value: Option<f64>) -> Fields {
    let fields = Fields::metadata(14, 0).raw([2]).compact(kind).compact(name).raw([0]).compact(key);
    fields.raw(value.unwrap_or(0.0).to_be_bytes()).raw([value.is_none().into(), 0])
}

pub fn delegation_token(id: &str) -> Fields {
    Fields::metadata(10, 0).compact("User:ann").compact("User:ann").raw([1]).raw([0; 24]).compact(id).raw([0])
}

fn stamped(mut batch: ValidBatch, offset: i64) -> Vec<u8> {
    batch.stamp(Offset(offset), LeaderEpoch(0));
    batch.as_bytes().to_vec()
}

fn batch(offset: i64, producer: Option<i64>, key: Option<&[u8]>, value: &[u8]) -> Vec<u8> {
    let mut builder = match producer {
        Some(id) => BatchBuilder::new(Codec::None).producer(ProducerId(id), 0, 0).transactional(),
        None => BatchBuilder::new(Codec::None),
    };
    stamped(builder.push(TIMESTAMP, key, Some(value)).finish_valid(), offset)
}

/// A record for each offset, with that offset as its key and value.
pub fn records(offsets: &[i64]) -> Vec<u8> {
    let record =
        |offset: &i64| batch(*offset, None, Some(offset.to_string().as_bytes()), offset.to_string().as_bytes());
    offsets.iter().flat_map(record).collect()
}

fn marker(offset: i64, id: i64, outcome: Outcome) -> Vec<u8> {
    let producer = Producer { id: ProducerId(id), epoch: 0 };
    let marker = Marker { producer, outcome, coordinator_epoch: 0, protocol: Protocol::Explicit, serial: None };
    stamped(marker_batch(&marker, TIMESTAMP), offset)
}

fn committed_offset(at: i64, producer: Option<i64>, offset: i64) -> Vec<u8> {
    let key = Fields::default().i16(1).plain("readers").plain("events").i32(0);
    batch(at, producer, Some(&key.0), &Fields::default().i16(3).i64(offset).i32(0).plain("").i64(TIMESTAMP).0)
}

fn transaction(at: i64, name: &str, producer: i64, state: u8) -> Vec<u8> {
    let value = Fields::default().i16(0).i64(producer).i16(0).i32(900_000).raw([state]).i32(2);
    let value = value.plain("payments").i32(1).i32(0).plain("__consumer_offsets").i32(1).i32(0);
    batch(at, None, Some(&Fields::default().i16(0).plain(name).0), &value.i64(TIMESTAMP).i64(TIMESTAMP).0)
}

/// Files by their paths below one root.
#[derive(Clone, Default)]
pub struct Kafka {
    pub files: BTreeMap<String, Vec<u8>>,
    kraft_end: i64,
}

impl Kafka {
    /// Node 1, killed, with these log directories, of which `data` holds the metadata.
    pub fn new(directories: &[&str]) -> Self {
        let mut kafka = Self::default();
        for name in directories {
            let id = directory_id(name);
            let text = format!("#\n#A date\ncluster.id={CLUSTER}\ndirectory.id={id}\nnode.id=1\nversion=1\n");
            kafka.put(&format!("{name}/meta.properties"), text);
            kafka.put(&format!("{name}/recovery-point-offset-checkpoint"), "");
        }
        kafka.log([broker(1, directories), Fields::metadata(15, 0).i32(1).i64(5).i64(NEXT_PRODUCER_ID).raw([0])]);
        kafka
    }

    /// | Topic | Holds |
    /// |---|---|
    /// | `events` | 0 to 5, of which those below 3 are deleted, and a torn tail. Its leader epoch is 6 |
    /// | `profiles` | 4, 9, 20 and [`FAR`], compacted, with a swap that is finished and one that is not |
    /// | `payments` | Transactions: committed, aborted, open, hanging, and decided with no marker |
    /// | `__consumer_offsets` | Group `readers` at 4 in `events`, and at 5 in the open transaction |
    ///
    /// User `ann` has an ACL, a credential and a quota.
    pub fn lived_in() -> Self {
        let mut kafka = Self::new(&["data", "more"]);
        let torn = [records(&[4, 5]), records(&[6])[..40].to_vec()].concat();
        kafka.add_topic("data", "events", &[(0, records(&[0, 1])), (2, records(&[2, 3])), (4, torn)]);
        kafka.log([election("events", -1), election("events", -2), election("events", 1)]);
        kafka.put("data/log-start-offset-checkpoint", "0\n1\nevents 0 3\n");
        kafka.put("data/events-0/00000000000000000004.index", [0; 800]);
        kafka.put("more/events-0.0123456789abcdef0123456789abcdef-future/00000000000000000000.log", records(&[0]));

        let segments = [(0, vec![]), (3, records(&[3, 4])), (8, records(&[8, 9])), (20, records(&[20]))];
        kafka.add_topic("more", "profiles", &segments);
        kafka.put("more/profiles-0/00000000000000000003.log.swap", records(&[4, 9]));
        kafka.put("more/profiles-0/00000000000000000020.log.swap", []);
        kafka.put("more/profiles-0/00000000000000000020.index.cleaned", []);
        kafka.put("more/profiles-0/00000000000000000001.log.deleted", records(&[1]));
        kafka.put(&format!("more/profiles-0/{FAR:020}.log"), records(&[FAR]));
        kafka.log([config(2, "profiles", "cleanup.policy", "compact"), config(4, "", "log.retention.ms", "-1")]);

        let write = |offset, producer, value: &str| batch(offset, Some(producer), None, value.as_bytes());
        let payments = [
            [write(0, 10, "committed"), marker(1, 10, Outcome::Commit)].concat(),
            [write(2, 11, "aborted"), marker(3, 11, Outcome::Abort)].concat(),
            [write(4, 12, "open"), write(5, 13, "hanging"), write(6, 14, "decided"), records(&[7])].concat(),
        ];
        kafka.add_topic("data", "payments", &[(0, payments.concat())]);
        let states = [transaction(0, "open", 12, 1), transaction(1, "decided", 14, 2)];
        kafka.add_topic("more", "__transaction_state", &[(0, states.concat())]);
        let share_group = batch(1, None, Some(&Fields::default().i16(11).plain("sharers").0), &[0, 0, 1, 2, 3]);
        let offsets = [committed_offset(0, None, 4), share_group, committed_offset(2, Some(12), 5)];
        kafka.add_topic("data", "__consumer_offsets", &[(0, offsets.concat())]);

        kafka.log([acl(1, "*"), credential("ann", 1, "salt"), quota("user", "ann", "producer_byte_rate", Some(1e6))]);
        kafka.put("data/unknown-0/00000000000000000000.log", records(&[0]));
        kafka.put("data/gone-0.0123456789abcdef0123456789abcdef-delete/00000000000000000000.log", records(&[0]));
        kafka
    }

    pub fn put(&mut self, path: &str, bytes: impl Into<Vec<u8>>) {
        self.files.insert(path.to_owned(), bytes.into());
    }

    /// Appends to the metadata log.
    pub fn log(&mut self, records: impl IntoIterator<Item = Fields>) {
        for record in records {
            let segment = self.files.entry(KRAFT_SEGMENT.to_owned()).or_default();
            segment.extend(batch(self.kraft_end, None, None, &record.0));
            self.kraft_end += 1;
        }
    }

    /// One partition, in leader epoch 4.
    pub fn add_topic(&mut self, directory: &str, name: &str, segments: &[(i64, Vec<u8>)]) {
        self.log([topic(name), partition(name, 4)]);
        let id = topic_id(name);
        self.put(&format!("{directory}/{name}-0/partition.metadata"), format!("version: 0\ntopic_id: {id}"));
        for (base, bytes) in segments {
            self.put(&format!("{directory}/{name}-0/{base:020}.log"), bytes.clone());
        }
    }
}
