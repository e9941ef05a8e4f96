//! HdrHistogram's interval log.

use std::io;
use std::time::{Duration, SystemTime};

use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};

use super::window::Window;

/// The log's column of maxima is in milliseconds, by custom.
const MAX_DIVISOR: f64 = 1e6;

/// The log of a window: for each interval, a histogram of nanoseconds under each tag that has samples.
pub(super) fn interval_log(window: &Window) -> io::Result<Vec<u8>> {
    let (mut log, mut serializer) = (Vec::new(), V2DeflateSerializer::new());
    let start = SystemTime::UNIX_EPOCH + Duration::from_millis(window.started_unix_ms);
    let mut writer = IntervalLogWriterBuilder::new()
        .add_comment("[Histogram log format version 1.3]")
        .add_comment("[Latencies in nanoseconds, a sample for each record]")
        .with_start_time(start)
        .with_base_time(start)
        .with_max_value_divisor(MAX_DIVISOR)
        .begin_log_with(&mut log, &mut serializer)?;
    for slice in &window.slices {
        let (start, end) = (window.offset(&slice.start), window.offset(&slice.end));
        for (tag, packed) in [("acknowledgement", &slice.acknowledgement), ("end-to-end", &slice.end_to_end)] {
            if let Some(packed) = packed {
                writer
                    .write_histogram(&packed.unpack(), start, end - start, Tag::new(tag))
                    .map_err(io::Error::other)?;
            }
        }
    }
    Ok(log)
}
