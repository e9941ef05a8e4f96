//! The answers of the controller's thread.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ringmill_cluster::Image;
use ringmill_observe::EventKind;
use ringmill_rt::{Instant, Lane, Queue, Rt, Signal, Space};
use ringmill_wire::BrokerId;

use super::{ClusterReport, DiskReport, Moment, TraceReport};
use crate::DataDirs;
use crate::controller::ControllerHandle;
use crate::data_dirs::Place;

const MEASURE_INTERVAL: Duration = Duration::from_secs(1);
/// A disk that takes longer is reported as it last was.
const MEASURE_PATIENCE: Duration = Duration::from_millis(50);

/// The shards measure a disk only while they write to it, and something else may be filling it.
#[derive(Default)]
struct Gauge {
    space: Cell<Option<Space>>,
    due: Cell<Instant>,
    /// One measurement at a time, so that they do not pile up behind a hang.
    is_measuring: Cell<bool>,
}

pub(crate) struct Lookout {
    rt: Rt,
    node: BrokerId,
    controller: ControllerHandle,
    dirs: Arc<DataDirs>,
    /// By place.
    gauges: Vec<Gauge>,
    measured: Signal,
}

impl Lookout {
    /// It has the thread's stalls recorded from now on.
    pub(crate) fn new(rt: &Rt, node: BrokerId, controller: ControllerHandle, dirs: Arc<DataDirs>) -> Rc<Self> {
        let recorder = controller.chronicle().recorder.clone();
        rt.on_stall(move |during| recorder.event(EventKind::Stall, during, String::new));
        let gauges = dirs.paths().iter().map(|_| Gauge::default()).collect();
        Rc::new(Self { rt: rt.clone(), node, controller, dirs, gauges, measured: Signal::default() })
    }

    /// Which node this is, and its latest metadata.
    pub(super) fn bearings(&self) -> (BrokerId, Image) {
        (self.node, self.controller.image())
    }

    pub(super) fn trace(&self) -> TraceReport {
        TraceReport::of(&self.rt, &self.controller.chronicle().recorder)
    }

    pub(super) async fn report(self: Rc<Self>) -> ClusterReport {
        let disks = self.disks().await;
        let chronicle = self.controller.chronicle();
        ClusterReport {
            at: Moment::now(&self.rt),
            image: self.controller.image(),
            controller: self.controller.controller(),
            is_in_contact: self.controller.is_in_contact(),
            counters: chronicle.recorder.counters(),
            usage: self.rt.usage(),
            seen: chronicle.seen(),
            decided: chronicle.decided(),
            disks,
        }
    }

    async fn disks(self: &Rc<Self>) -> Vec<DiskReport> {
        let places = || (0..).map(Place).zip(&self.gauges);
        places().for_each(|(place, _)| self.measure_if_due(place));
        let is_settled = |gauge: &Gauge| !gauge.is_measuring.get();
        self.rt.timeout(MEASURE_PATIENCE, self.measured.until(|| self.gauges.iter().all(is_settled))).await;

        let claimed = places().map(|(place, gauge)| {
            let is_online = !self.dirs.has_failed(place);
            DiskReport {
                path: absolute(self.dirs.path(place)),
                is_online,
                space: gauge.space.get().filter(|_| is_online),
            }
        });
        let unusable =
            self.dirs.unusable().map(|dir| DiskReport { path: absolute(dir), is_online: false, space: None });
        claimed.chain(unusable).collect()
    }

    fn measure_if_due(self: &Rc<Self>, place: Place) {
        let (gauge, now) = (&self.gauges[place.0], self.rt.now());
        if now < gauge.due.get() || self.dirs.has_failed(place) || gauge.is_measuring.replace(true) {
            return;
        }
        gauge.due.set(now + MEASURE_INTERVAL);
        let (lookout, dir) = (self.clone(), self.dirs.path(place).to_owned());
        self.rt.spawn(Queue::Background, async move {
            let space = lookout.rt.blocking(Lane::Background, move |disk| disk.space(&dir)).await;
            let gauge = &lookout.gauges[place.0];
            // Some file systems do not say how large they are.
            gauge.space.set(space.ok().filter(|space| space.total_bytes > 0));
            gauge.is_measuring.set(false);
            lookout.measured.notify();
        });
    }
}

fn absolute(dir: &Path) -> PathBuf {
    std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned())
}
