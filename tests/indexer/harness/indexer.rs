//! The indexer's process, which does not outlive its test.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::http::Http;
use super::wait::{eventually, wait_for};

pub struct Indexer {
    pub http: Http,
    process: Process,
    /// Holds the root, and nothing else.
    parent: TempDir,
    /// Holds the logs and the files that pause the process.
    controls: TempDir,
}

struct Process {
    child: Child,
    log: PathBuf,
}

impl Indexer {
    pub fn start() -> Self {
        let (parent, controls) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        let mut process = Process::spawn(parent.path(), controls.path());
        Self { http: process.listener(), process, parent, controls }
    }

    /// The process's working directory and `TMPDIR`, and the parent of its root.
    pub fn parent(&self) -> &Path {
        self.parent.path()
    }

    pub fn root(&self) -> PathBuf {
        self.parent().join("root")
    }

    /// What the latest process has written to standard error.
    pub fn log(&self) -> String {
        self.process.log()
    }

    pub fn kill(&mut self) {
        self.process.kill();
    }

    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        assert_eq!(self.process.child.try_wait().unwrap(), None, "the indexer ended by itself");
        kill_process(Pid::from_child(&self.process.child), Signal::TERM).unwrap();
        self.process.wait()
    }

    /// Kills the process if it runs, and starts another on the same root.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        self.process = Process::spawn(self.parent.path(), self.controls.path());
        self.http = self.process.listener();
    }

    /// The output of another process on the same root, which must refuse to start.
    #[track_caller]
    pub fn refused_start(&self) -> String {
        let mut process = Process::spawn(self.parent.path(), self.controls.path());
        let status = wait_for("the start is refused", || {
            assert!(!process.log().contains("listening on"), "it started");
            process.child.try_wait().unwrap()
        });
        assert_eq!(status.code(), Some(1));
        process.log()
    }

    /// The next thread to reach `step` will wait there.
    pub fn pause_at(&self, step: &str) {
        File::create(self.controls.path().join(step)).unwrap();
    }

    pub fn is_held_at(&self, step: &str) -> bool {
        self.held(step).exists()
    }

    #[track_caller]
    pub fn wait_until_held_at(&self, step: &str) {
        eventually(&format!("a thread is held at `{step}`"), || self.is_held_at(step));
    }

    pub fn release(&self, step: &str) {
        fs::remove_file(self.held(step)).unwrap();
    }

    fn held(&self, step: &str) -> PathBuf {
        self.controls.path().join(format!("{step}.held"))
    }
}

impl Process {
    fn spawn(parent: &Path, controls: &Path) -> Self {
        let (file, log) = tempfile::Builder::new().prefix("log-").tempfile_in(controls).unwrap().keep().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_ringmill-indexer"));
        command.args(["serve", "--root", "root", "--listen", "127.0.0.1:0", "--pause-dir"]).arg(controls);
        command.current_dir(parent).env("TMPDIR", parent);
        Self { child: command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(file).spawn().unwrap(), log }
    }

    #[track_caller]
    fn listener(&mut self) -> Http {
        wait_for("the indexer listens", || {
            assert_eq!(self.child.try_wait().unwrap(), None, "the indexer did not start");
            let log = self.log();
            let (address, _) = log.split_once("listening on http://")?.1.split_once([' ', ',', '\n'])?;
            Some(Http::new(address))
        })
    }

    fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    #[track_caller]
    fn wait(&mut self) -> ExitStatus {
        wait_for("the process ends", || self.child.try_wait().unwrap())
    }

    fn kill(&mut self) {
        // Both fail only if it has ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        // The test runner shows this only if the test fails.
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        eprintln!(
            "--- the log of process {} ---\n{}",
            self.child.id(),
            lines[lines.len().saturating_sub(40)..].join("\n")
        );
        assert!(std::thread::panicking() || !log.contains("panicked"), "the indexer panicked");
        assert!(std::thread::panicking() || !log.contains('\x1b'), "a log in a file has colours");
    }
}
