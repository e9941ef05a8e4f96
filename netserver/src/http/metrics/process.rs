//! The node and its process.

use std::fs;

use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};

use super::text::Text;
use crate::http::source::Source;

pub(super) fn write(text: &mut Text, source: &Source) {
    text.gauge("ringmill_build_info", "Always 1. The labels name this node and its version.")
        .series(&[("node_id", &source.node_id.0), ("version", &env!("CARGO_PKG_VERSION"))], 1);
    text.gauge("ringmill_ready", "1 while this node serves, as /ready says.").is(source.readiness.is_ready());

    text.gauge("process_start_time_seconds", "When the node started, in Unix time.").is(source.started_unix_ms / 1e3);
    let cpu = clock_gettime(ClockId::ProcessCPUTime);
    text.counter("process_cpu_seconds_total", "CPU time of all threads, in user space and in the kernel.")
        .is(cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9);

    let statm = fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let mut sizes = statm.split(' ').map_while(|pages| Some(pages.parse::<usize>().ok()? * rustix::param::page_size()));
    let mut optional = |name, help, value: Option<u64>| {
        let mut family = text.gauge(name, help);
        value.into_iter().for_each(|value| family.series(&[], value));
    };
    optional("process_virtual_memory_bytes", "The size of the address space.", sizes.next().map(|it| it as u64));
    optional("process_resident_memory_bytes", "Memory held, without the page cache.", sizes.next().map(|it| it as u64));
    // From Linux 6.2 the directory's size is the count. To list it would take time for every open segment.
    let open = fs::metadata("/proc/self/fd").ok().map(|it| it.len()).filter(|count| *count > 0);
    optional("process_open_fds", "Open file descriptors.", open);
    optional("process_max_fds", "The limit on open file descriptors.", getrlimit(Resource::Nofile).current);
}
