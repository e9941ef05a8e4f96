//! Migrations on a simulated machine.

mod access;
mod adoption;
mod interruptions;
mod kafka;
mod refusals;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ringmill_cluster::Image;
use ringmill_log::{Log, LogOptions, ReadLimits, Store, StoreOptions, directory};
use ringmill_rt::sim::{Sim, SimMachine};
use ringmill_rt::{Disk, HostOptions};
use ringmill_shard::controller::read_store;
use ringmill_shard::{DataDirs, METADATA_DIR};
use ringmill_wire::BrokerId;
use ringmill_wire::batch::{batches, for_each_record, read_marker};

use self::kafka::Kafka;
use super::{Migration, MigrationError, Mode, migrate};

struct Machine {
    sim: Sim,
    machine: SimMachine,
    directories: Vec<PathBuf>,
}

/// Each record's offset, with its value if that is a word or a number, or what kind of marker it is.
type Contents = Vec<(i64, String)>;

impl Machine {
    fn with(kafka: &Kafka, seed: u64) -> Self {
        let sim = Sim::new(seed);
        let machine = sim.machine("broker", [10, 0, 0, 1], HostOptions::default());
        let disk = machine.host().disk();
        for (name, bytes) in &kafka.files {
            let path = Path::new("/").join(name);
            disk.create_dir(path.parent().unwrap()).unwrap();
            disk.replace_file(&path, bytes).unwrap();
            disk.sync_dir(path.parent().unwrap()).unwrap();
        }
        let tops = kafka.files.keys().map(|name| Path::new("/").join(name.split('/').next().unwrap()));
        let mut directories: Vec<_> = tops.collect();
        directories.dedup();
        Self { sim, machine, directories }
    }

    fn disk(&self) -> Disk {
        self.machine.host().disk()
    }

    /// `None` if the machine died first.
    fn try_migrate(&self, mode: Mode) -> Option<Result<Migration, MigrationError>> {
        let paths = self.directories.clone();
        let outcome = self.sim.block_on(&self.machine, async move |rt| migrate(&rt, paths, mode, Arc::new(drop)).await);
        self.machine.crash();
        outcome
    }

    fn migrate(&self) -> Migration {
        self.try_migrate(Mode::Adopt).unwrap().unwrap()
    }

    /// Every file but the locks.
    fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let (disk, mut files, mut pending) = (self.disk(), BTreeMap::new(), self.directories.clone());
        while let Some(dir) = pending.pop() {
            for entry in disk.list(&dir).unwrap().into_iter().filter(|entry| entry.name != ".lock") {
                let path = dir.join(&entry.name);
                if entry.is_dir {
                    pending.push(path);
                } else {
                    files.insert(path.to_str().unwrap()[1..].to_owned(), disk.read_file(&path).unwrap().unwrap());
                }
            }
        }
        files
    }

    fn lets_ringmill_start(&self) -> bool {
        DataDirs::claim(&self.machine.host(), &self.directories, BrokerId(1)).is_ok()
    }

    fn image(&self) -> Image {
        let read = |dir: &PathBuf| read_store(&self.disk(), &dir.join(METADATA_DIR)).unwrap();
        let [store] = &self.directories.iter().filter_map(read).collect::<Vec<_>>()[..] else { panic!("one is due") };
        store.image.clone()
    }

    /// The topic's log, which must open as after a clean stop.
    fn contents(&self, name: &str) -> Contents {
        let mut places = self.directories.iter().map(|dir| dir.join(directory::name(name, 0)));
        let dir = places.find(|dir| self.disk().list(dir).is_ok()).unwrap();
        let image = self.image();
        let topic = image.topic(name).unwrap();
        let leader_epoch = topic.partition(0).unwrap().leader_epoch;
        let options = LogOptions { topic: topic.id(), leader_epoch, leads: false, ..LogOptions::new(dir) };
        let read = self.sim.block_on(&self.machine, async move |rt| {
            let log = Log::open(&Store::new(&rt, StoreOptions::default()), options).await.unwrap();
            assert_eq!(log.recovery(), Default::default());
            let (mut next, mut contents) = (log.start_offset(), Contents::new());
            while next < log.end_offset() {
                let records = log.read(next, ReadLimits::bytes(1 << 20)).await.unwrap().unwrap();
                for batch in batches(&records.read(&rt).await.unwrap()).map(Result::unwrap) {
                    let visit = |record: ringmill_wire::batch::Record<'_>| {
                        let word = record.value.filter(|value| value.iter().all(u8::is_ascii_alphanumeric));
                        let word = String::from_utf8_lossy(word.unwrap_or_default()).into_owned();
                        let marker = read_marker(batch.bytes).map(|marker| format!("{:?}", marker.outcome));
                        contents.push((record.offset.0, marker.unwrap_or(word)));
                    };
                    for_each_record(batch.bytes, visit).unwrap();
                    next = batch.header.last_offset() + 1;
                }
            }
            contents.push((log.end_offset().0, "End".to_owned()));
            contents
        });
        read.unwrap()
    }

    /// Without the end.
    fn offsets(&self, name: &str) -> Vec<i64> {
        self.contents(name).split_last().unwrap().1.iter().map(|(offset, _)| *offset).collect()
    }
}
