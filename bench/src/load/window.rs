//! The timed window, cut into intervals.
//!
//! The cutting shares a thread with the load, so it only packs the histograms away. Sums, percentiles and compression
//! wait for the end.

use std::time::Duration;

use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Deserializer, Serializer, V2Serializer};

use super::clock;
use super::error::LoadError;
use super::meter::Meter;
use super::usage::{Processes, Reading};
use crate::results::{Flow, Usage};

/// The running totals at one moment.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub time_ns: u64,
    pub produced: Flow,
    pub consumed: Flow,
    pub broker: Reading,
    pub generator: Reading,
}

/// A histogram in a few kilobytes.
pub(super) struct Packed(Vec<u8>);

impl Packed {
    fn take(histogram: &mut Histogram<u64>, serializer: &mut V2Serializer) -> Option<Self> {
        (!histogram.is_empty()).then(|| {
            let mut bytes = Vec::new();
            serializer.serialize(histogram, &mut bytes).expect("counts fit 63 bits, and memory takes any write");
            histogram.reset();
            Self(bytes)
        })
    }

    pub fn unpack(&self) -> Histogram<u64> {
        Deserializer::new().deserialize(&mut &self.0[..]).expect("these bytes were made from a histogram")
    }
}

/// One interval.
pub(super) struct Slice {
    pub start: Mark,
    pub end: Mark,
    pub acknowledgement: Option<Packed>,
    pub end_to_end: Option<Packed>,
}

pub(super) struct Window {
    pub started_unix_ms: u64,
    pub start: Mark,
    pub slices: Vec<Slice>,
    pub broker: Processes,
    generator: Processes,
    serializer: V2Serializer,
}

impl Window {
    /// Begins now.
    pub fn open(meter: &mut Meter, mut broker: Processes) -> Result<Self, LoadError> {
        let mut generator = Processes::new(&[std::process::id() as i32])?;
        meter.reset();
        let start = mark(meter, &mut broker, &mut generator);
        let (started_unix_ms, serializer) = (clock::unix_ms(), V2Serializer::new());
        Ok(Self { started_unix_ms, start, slices: Vec::new(), broker, generator, serializer })
    }

    /// Ends an interval now.
    pub fn cut(&mut self, meter: &mut Meter) {
        let (start, end) = (self.end(), mark(meter, &mut self.broker, &mut self.generator));
        let acknowledgement = Packed::take(&mut meter.acknowledgement, &mut self.serializer);
        let end_to_end = Packed::take(&mut meter.end_to_end, &mut self.serializer);
        self.slices.push(Slice { start, end, acknowledgement, end_to_end });
    }

    /// Ends the last interval now. A stub of one would show wild rates, so it joins the one before.
    pub fn close(&mut self, meter: &mut Meter, interval: Duration) {
        let is_stub = clock::since(self.end().time_ns) < interval / 2;
        if let Some(last) = self.slices.pop_if(|_| is_stub) {
            let pairs = [(last.acknowledgement, &mut meter.acknowledgement), (last.end_to_end, &mut meter.end_to_end)];
            for (packed, histogram) in pairs {
                packed.into_iter().for_each(|packed| *histogram += packed.unpack());
            }
        }
        self.cut(meter);
    }

    /// The end of the last interval.
    pub fn end(&self) -> Mark {
        self.slices.last().map_or(self.start, |slice| slice.end)
    }

    /// The time from the window's start to a mark.
    pub fn offset(&self, mark: &Mark) -> Duration {
        Duration::from_nanos(mark.time_ns - self.start.time_ns)
    }

    /// What the broker or the generator used in all.
    pub fn usage(&self, of: impl Fn(&Mark) -> Reading) -> Usage {
        let peaks = self.slices.iter().map(|slice| of(&slice.end).since(of(&slice.start)).peak_resident_bytes);
        Usage { peak_resident_bytes: peaks.max().unwrap_or(0), ..of(&self.end()).since(of(&self.start)) }
    }
}

fn mark(meter: &Meter, broker: &mut Processes, generator: &mut Processes) -> Mark {
    let (broker, generator) = (broker.read(), generator.read());
    Mark { time_ns: clock::now_ns(), produced: meter.produced, consumed: meter.consumed, broker, generator }
}
