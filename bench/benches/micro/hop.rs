//! A mailbox round trip between two shards, on two CPUs if there are two. A lone message pays for two wake-ups, and
//! a burst shares them.

use std::time::Instant;

use criterion::{Criterion, Throughput};
use ringmill_rt::{Host, HostOptions, Rt, ShardId, ThreadOptions, mailbox};

use crate::on_shard::{self, Samples};

const CAPACITY: usize = 1024;

pub fn bench(criterion: &mut Criterion) {
    let host = Host::uring(HostOptions::default()).expect("io_uring is available");
    let mut group = criterion.benchmark_group("hop");
    for (name, burst) in [("lone", 1), ("burst-of-16", 16), ("burst-of-256", 256)] {
        let same_host = host.clone();
        group.throughput(Throughput::Elements(burst));
        on_shard::bench(&mut group, name, &host, move |rt, samples| round_trips(same_host, rt, samples, burst));
    }
}

async fn round_trips(host: Host, rt: Rt, samples: Samples, burst: u64) {
    let ((to_echo, echo_inbox), (echo_outbox, from_echo)) = (mailbox::channel(CAPACITY), mailbox::channel(CAPACITY));
    let echo = move |rt: Rt| async move {
        let (mut inbox, outbox) = (echo_inbox, echo_outbox.open(&rt));
        while let Some(message) = inbox.recv().await {
            outbox.send(message);
        }
    };
    // It ends when its mailbox closes.
    host.spawn(ThreadOptions::shard(ShardId(1), host.cpus().last().copied()), echo).expect("a shard starts");

    let (outbox, mut inbox) = (to_echo.open(&rt), from_echo);
    let sample = async |iterations| {
        let began = Instant::now();
        for _ in 0..iterations {
            (0..burst).for_each(|message| outbox.send(message));
            for message in 0..burst {
                assert_eq!(inbox.recv().await, Some(message));
            }
        }
        began.elapsed()
    };
    samples.take(sample).await;
}
