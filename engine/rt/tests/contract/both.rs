//! Runs one case on each back end.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use bytes::BytesMut;
use ringmill_rt::sim::{Sim, SimMachine};
use ringmill_rt::{
    BytePosition, Disk, File, Host, HostOptions, Lane, ListenOptions, OpenMode, Rt, Stream, ThreadOptions,
};

const SEEDS: u64 = 8;
/// Turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Where a case runs.
#[derive(Clone)]
pub struct Site {
    pub host: Host,
    /// An empty directory.
    pub dir: PathBuf,
    /// `None` on io_uring.
    pub machine: Option<SimMachine>,
}

impl Site {
    pub async fn on_disk<T: Send + 'static>(
        &self,
        rt: &Rt,
        job: impl FnOnce(&Disk, PathBuf) -> T + Send + 'static,
    ) -> T {
        let dir = self.dir.clone();
        rt.blocking(Lane::Files, move |disk| job(disk, dir)).await
    }

    /// Creates the file `data`, with `bytes` in it.
    pub async fn file(&self, rt: &Rt, bytes: Vec<u8>) -> File {
        let create = move |disk: &Disk, dir: PathBuf| {
            let file = disk.open(&dir.join("data"), OpenMode::Create).unwrap();
            disk.write_all(&file, BytePosition(0), &bytes).unwrap();
            file
        };
        self.on_disk(rt, create).await
    }

    pub async fn make_cold(&self, rt: &Rt, file: &File) {
        let file = file.clone();
        self.on_disk(rt, move |disk, _| disk.sync(&file).and_then(|()| disk.drop_cache(&file, BytePosition(0))))
            .await
            .unwrap();
    }

    /// The client's and the server's end of a connection.
    pub async fn connection(&self, rt: &Rt, options: ListenOptions) -> (Stream, Stream) {
        let listener = self.host.bind(any_port(), options).unwrap();
        let client = rt.connect(listener.address()).await.unwrap();
        (client, listener.open(rt).accept().await.unwrap().open(rt))
    }
}

pub fn on_both<F: Future<Output = ()> + 'static>(case: impl FnOnce(Rt, Site) -> F + Clone + Send + 'static) {
    on_both_with(HostOptions::default(), case);
}

pub fn on_both_with<F: Future<Output = ()> + 'static>(
    options: HostOptions,
    case: impl FnOnce(Rt, Site) -> F + Clone + Send + 'static,
) {
    for seed in 0..SEEDS {
        let (sim, case) = (Sim::new(seed), case.clone());
        let machine = sim.machine("a", [10, 0, 0, 1], options);
        let site = Site { host: machine.host(), dir: "/".into(), machine: Some(machine.clone()) };
        assert_eq!(sim.block_on(&machine, |rt| case(rt, site)), Some(()));
        assert_eq!(machine.cold_reads_on_executors(), 0);
    }
    on_uring(options, ThreadOptions::named("case"), case);
}

pub fn on_uring<F: Future<Output = ()> + 'static>(
    options: HostOptions,
    thread: ThreadOptions,
    case: impl FnOnce(Rt, Site) -> F + Send + 'static,
) {
    // The system's temporary directory may be in memory, where no page is ever cold.
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let host = Host::uring(options).unwrap();
    let site = Site { host: host.clone(), dir: dir.path().into(), machine: None };
    let (running, ended) = mpsc::channel::<()>();
    let thread = host.spawn(thread, |rt| async move {
        let _running = running;
        case(rt, site).await;
    });
    assert_eq!(ended.recv_timeout(PATIENCE), Err(RecvTimeoutError::Disconnected), "the case hangs on io_uring");
    thread.unwrap().join();
}

pub fn any_port() -> SocketAddr {
    ([127, 0, 0, 1], 0).into()
}

pub fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Bytes that show any shift or swap, and hold no zero.
pub fn pattern(length: usize) -> Vec<u8> {
    (0..length).map(|index| ((index + index / 251) % 255 + 1) as u8).collect()
}

pub async fn read_to_end(stream: &Stream) -> BytesMut {
    let mut bytes = BytesMut::new();
    while stream.read(&mut bytes, 64 * 1024).await.unwrap() > 0 {}
    bytes
}

pub async fn send_range(stream: &Stream, file: &File, start: usize, end: usize) {
    let mut next = start;
    while next < end {
        next += stream.send_file(file, BytePosition(next as u64), end - next).await.unwrap();
    }
}
