//! `ringmill top`.

use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::process::Child;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::run::ringmill;
use super::topic::assert_tells;
use crate::harness::batches::batch;
use crate::harness::{Broker, eventually, ringmill_only, wait_for};

/// `top`, running in a terminal of its own.
struct Watched {
    child: Child,
    keyboard_and_display: File,
    terminal: OwnedFd,
}

impl Watched {
    fn start(broker: &Broker) -> Self {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        unlockpt(&master).unwrap();
        rustix::fs::fcntl_setfl(&master, OFlags::NONBLOCK).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let terminal = rustix::fs::open(ptsname(&master, Vec::new()).unwrap(), flags, Mode::empty()).unwrap();
        let mut command = broker.ringmill(&["top", "-i", "100ms", "--http", &broker.http_address.to_string()]);
        command.env("TERM", "xterm").stdin(terminal.try_clone().unwrap()).stdout(terminal.try_clone().unwrap());
        let watched = Self { child: command.spawn().unwrap(), keyboard_and_display: master.into(), terminal };
        watched.resize(40, 100);
        watched
    }

    fn resize(&self, ws_row: u16, ws_col: u16) {
        tcsetwinsize(&self.terminal, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    }

    /// Reads what it prints from now on, until that holds `part`.
    #[track_caller]
    fn wait_until_shown(&mut self, part: &str) {
        let mut shown = Vec::new();
        eventually(&format!("top shows {part:?}"), || {
            // It ends with an error when nothing more is there.
            let _ = self.keyboard_and_display.read_to_end(&mut shown);
            String::from_utf8_lossy(&shown).contains(part)
        });
    }

    fn has_usual_modes(&self) -> bool {
        let usual = LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG;
        tcgetattr(&self.terminal).unwrap().local_modes.contains(usual)
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        // Both fail only if it has ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn with_no_terminal_one_frame_has_the_rates_between_two_samples() {
    ringmill_only!();
    let broker = Broker::start();
    let (mut client, address) = (broker.client(), broker.http_address.to_string());
    let (_, orders) = (client.create_topic("idle", 1, &[]), client.create_topic("orders", 1, &[]));
    let frame = wait_for("a frame has the writes", || {
        std::thread::scope(|scope| {
            let top = scope.spawn(|| ringmill(&["top", "--json", "--interval", "200ms", "--http", &address]).json());
            while !top.is_finished() {
                client.produce(&orders, 0, batch(&["a"]));
            }
            let frame = top.join().unwrap();
            let has_writes = frame["topics"][0]["bytes_in_per_second"].as_f64() > Some(0.0);
            (has_writes && frame["apis"][0]["api"] == "Produce").then_some(frame)
        })
    });
    assert!(frame["topics"][0]["name"] == "orders" && frame["topics"][1]["bytes_in_per_second"] == 0.0, "{frame}");
    assert!(frame["apis"][0]["p50_seconds"].as_f64().unwrap() <= frame["apis"][0]["p99_seconds"].as_f64().unwrap());
    assert_eq!(frame["shards"].as_array().unwrap().len(), 4);

    let text = ringmill(&["top", "--interval", "100ms", "--http", &address]).output();
    ["Cluster healthy: 1 of 1 brokers up", "BUSY", "orders"].iter().for_each(|part| assert_tells(&text, part));
    assert!(!text.contains('\u{1b}'), "{text}");
    assert_eq!(ringmill(&["top", "--interval", "1ms", "--http", &address]).status, 2);
}

#[test]
fn it_follows_the_size_of_its_terminal_and_outlives_a_restart() {
    ringmill_only!();
    let mut broker = Broker::start();
    let mut top = Watched::start(&broker);
    top.wait_until_shown("SHARD  BUSY");
    top.resize(6, 100);
    top.wait_until_shown("SHARD 2/4");
    top.resize(40, 100);

    broker.kill();
    top.wait_until_shown("NOT LIVE");
    broker.boot();
    broker.client().create_topic("born-later", 1, &[]);
    top.wait_until_shown("born-later");
}

#[test]
fn however_it_is_ended_the_terminal_is_as_it_was() {
    ringmill_only!();
    let broker = Broker::start();
    for key in [Some(b"q"), Some(b"\x03"), None] {
        let mut top = Watched::start(&broker);
        top.wait_until_shown("BUSY");
        assert!(!top.has_usual_modes());
        match key {
            Some(key) => assert_eq!(rustix::io::write(&top.keyboard_and_display, key), Ok(1)),
            None => kill(Pid::from_raw(top.child.id() as i32), Signal::SIGTERM).unwrap(),
        }
        top.wait_until_shown("\x1b[?25h\x1b[?1049l");
        assert!(wait_for("top ends", || top.child.try_wait().unwrap()).success() && top.has_usual_modes(), "{key:?}");
    }
}
