//! A simulated machine with one partition's directory on it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ringmill_log::batch::{BatchBuilder, Codec, ValidBatch};
use ringmill_log::{Log, LogConfig, LogError, LogOptions, Store, StoreOptions};
use ringmill_rt::sim::{Sim, SimMachine};
use ringmill_rt::{AppendPath, HostOptions, Rt};

pub const DIR: &str = "/data/t-0";
/// The size of every batch that [`batch`] makes.
pub const BATCH_BYTES: usize = 100;

pub type Files = BTreeMap<String, Vec<u8>>;

pub struct Rig {
    sim: Sim,
    pub machine: SimMachine,
}

/// What one process has to work with.
pub struct Process {
    pub rt: Rt,
    pub machine: SimMachine,
    pub store: Store,
}

impl Rig {
    pub fn new(seed: u64) -> Self {
        Self::appending_by(AppendPath::Ring, seed)
    }

    pub fn appending_by(append_path: AppendPath, seed: u64) -> Self {
        let sim = Sim::new(seed);
        let machine = sim.machine("broker", [10, 0, 0, 1], HostOptions { append_path, ..HostOptions::default() });
        machine.host().disk().create_dir(Path::new("/data")).expect("the disk is sound");
        Self { sim, machine }
    }

    /// Runs a process and then kills it, which leaves the page cache as it is. `None` if a fault killed it first.
    pub fn try_run<T: 'static>(&self, main: impl AsyncFnOnce(Process) -> T + 'static) -> Option<T> {
        let machine = self.machine.clone();
        let output = self.sim.block_on(&self.machine, async move |rt| {
            let store = Store::new(&rt, StoreOptions::default());
            main(Process { rt, machine, store }).await
        });
        self.machine.crash();
        output
    }

    pub fn run<T: 'static>(&self, main: impl AsyncFnOnce(Process) -> T + 'static) -> T {
        self.try_run(main).expect("the process lives")
    }

    pub fn files(&self) -> Files {
        files(&self.machine)
    }

    /// Durably gives a file of the partition these bytes.
    pub fn write(&self, name: &str, bytes: &[u8]) {
        let disk = self.machine.host().disk();
        let written = disk.create_dir(DIR.as_ref()).and_then(|()| disk.replace_file(&path(name), bytes));
        written.and_then(|()| disk.sync_dir(DIR.as_ref())).expect("the disk is sound");
    }

    pub fn edit(&self, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.files().remove(name).expect("the file exists");
        change(&mut bytes);
        self.write(name, &bytes);
    }

    pub fn remove(&self, name: &str) {
        self.machine.lose_file(path(name));
    }
}

impl Process {
    pub async fn try_open(&self, config: LogConfig) -> Result<Log, LogError> {
        Log::open(&self.store, options(config)).await
    }

    pub async fn open(&self, config: LogConfig) -> Log {
        self.try_open(config).await.expect("the log opens")
    }
}

pub fn options(config: LogConfig) -> LogOptions {
    LogOptions { config, ..LogOptions::new(DIR) }
}

/// Segments that hold this many of [`batch`]'s batches, with an index entry for every other one.
pub fn segments_of(batches: usize) -> LogConfig {
    LogConfig { segment_bytes: (batches * BATCH_BYTES) as u32, index_interval_bytes: 150, ..LogConfig::default() }
}

/// One record.
pub fn batch(timestamp: i64) -> ValidBatch {
    batch_from(BatchBuilder::new(Codec::None), timestamp)
}

pub fn batch_from(mut builder: BatchBuilder, timestamp: i64) -> ValidBatch {
    builder.push(timestamp, None, Some(format!("{timestamp:032}").as_bytes())).finish_valid()
}

pub fn name(base: i64, extension: &str) -> String {
    format!("{base:020}.{extension}")
}

pub fn path(name: &str) -> PathBuf {
    Path::new(DIR).join(name)
}

pub fn has_extension(extension: &'static str) -> impl Fn(&Path) -> bool + Send {
    move |path| path.extension().is_some_and(|found| found == extension)
}

pub fn files(machine: &SimMachine) -> Files {
    let disk = machine.host().disk();
    let read = |name: String| {
        let bytes = disk.read_file(&path(&name)).expect("the disk is sound");
        (name, bytes.expect("the file was listed"))
    };
    names(machine).into_iter().map(read).collect()
}

fn names(machine: &SimMachine) -> Vec<String> {
    let entries = machine.host().disk().list(DIR.as_ref()).expect("the directory exists");
    entries.into_iter().map(|entry| entry.name.to_string_lossy().into_owned()).collect()
}

/// The offsets that the files of one kind are named by.
pub fn offsets_of(machine: &SimMachine, extension: &str) -> Vec<i64> {
    names(machine).iter().filter_map(|name| name.strip_suffix(extension)?.strip_suffix('.')?.parse().ok()).collect()
}
