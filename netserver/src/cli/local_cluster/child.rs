//! One node of a local cluster, as a process.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::Sender;

use super::Event;

/// A running node. Dropping it kills the process.
pub(super) struct Child {
    id: u16,
    process: std::process::Child,
}

impl Child {
    /// The node stops when its input closes, so it does not outlive this process even after `kill -9`.
    pub(super) fn start(id: u16, file: &Path, events: Sender<Event>) -> io::Result<Self> {
        let (output, writer) = io::pipe()?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("start").arg(file).arg("--stop-with-stdin");
        // In a group of its own, it is spared the terminal's Ctrl-C, which is for this process to act on.
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(writer).process_group(0);
        let child = Self { id, process: command.spawn()? };
        std::thread::Builder::new().name(format!("node-{id}")).spawn(move || relay(id, output, &events))?;
        Ok(child)
    }

    pub(super) fn id(&self) -> u16 {
        self.id
    }

    pub(super) fn pid(&self) -> u32 {
        self.process.id()
    }

    pub(super) fn ask_to_stop(&mut self) {
        self.process.stdin = None;
    }

    pub(super) fn wait(mut self) -> Ending {
        Ending(self.process.wait())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // Both fail only if it has ended already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// How a node's process ended.
pub(super) struct Ending(io::Result<ExitStatus>);

impl Ending {
    pub(super) fn is_clean(&self) -> bool {
        self.0.as_ref().is_ok_and(ExitStatus::success)
    }

    pub(super) fn describe(&self) -> String {
        match self.0.as_ref().map(|status| (status.code(), status.signal())) {
            Ok((Some(0), _)) => "stopped".to_owned(),
            Ok((Some(code), _)) => format!("exited with status {code}"),
            Ok((_, Some(signal))) => format!("was killed by signal {signal}"),
            _ => "ended".to_owned(),
        }
    }
}

/// Copies a node's log to ours, a whole line at a time. Errors mean that nobody listens, and the pipe is still drained.
fn relay(id: u16, output: impl Read, events: &Sender<Event>) {
    let mut awaited = Some(format!("node {id} is ready"));
    for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
        let line = format!("[node {id}] {}\n", String::from_utf8_lossy(&line));
        let _ = io::stderr().write_all(line.as_bytes());
        if awaited.take_if(|words| line.contains(words.as_str())).is_some() {
            let _ = events.send(Event::Ready(id));
        }
    }
    let _ = events.send(Event::Ended(id));
}
