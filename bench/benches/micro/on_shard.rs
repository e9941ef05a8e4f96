//! Lets criterion, which cannot await, time code that runs on a shard.

use std::sync::mpsc;
use std::time::Duration;

use criterion::BenchmarkGroup;
use criterion::measurement::WallTime;
use ringmill_rt::mailbox::{self, Inbox};
use ringmill_rt::{Host, Rt, ShardId, ThreadOptions};

/// The shard's end of the conversation with criterion.
pub struct Samples {
    wanted: Inbox<u64>,
    taken: mpsc::Sender<Duration>,
}

impl Samples {
    /// Calls `sample` with each number of iterations that criterion wants, until it has enough.
    pub async fn take(mut self, mut sample: impl AsyncFnMut(u64) -> Duration) {
        while let Some(iterations) = self.wanted.recv().await {
            self.taken.send(sample(iterations).await).expect("criterion waits for the sample");
        }
    }
}

/// Runs `main` on a shard that is pinned to the first CPU. If a filter leaves the benchmark out, none is started.
pub fn bench<F: Future<Output = ()> + 'static>(
    group: &mut BenchmarkGroup<'_, WallTime>,
    name: &str,
    host: &Host,
    main: impl FnOnce(Rt, Samples) -> F + Send + 'static,
) {
    let ((mut ask, wanted), (taken, answers)) = (mailbox::channel(1), mpsc::channel());
    let mut unstarted = Some(move |rt: Rt| main(rt, Samples { wanted, taken }));
    let mut shard = None;
    group.bench_function(name, |bencher| {
        let mut sample = |iterations| {
            ask.try_send(iterations).expect("one sample is asked for at a time");
            answers.recv().expect("the shard answers")
        };
        if let Some(main) = unstarted.take() {
            let options = ThreadOptions::shard(ShardId(0), host.cpus().first().copied());
            shard = Some(host.spawn(options, main).expect("a shard starts"));
            // Its setting up would otherwise use up the time for warming up.
            sample(1);
        }
        bencher.iter_custom(sample);
    });
    drop(ask);
    if let Some(shard) = shard {
        shard.join();
    }
}
