//! A child process that does not outlive its test.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{eventually, files, wait_for};

/// A child whose standard error goes to a file. Dropping it kills it.
pub struct Process {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

/// What a broker said when it would not start.
#[derive(Debug)]
pub struct Refusal {
    pub error: String,
    pub help: String,
    /// All of its output.
    pub log: String,
}

impl Process {
    /// Starts `command`, with its output in new files in `directory`.
    pub fn spawn(mut command: Command, directory: &Path) -> Self {
        let create = |prefix| -> (File, PathBuf) {
            tempfile::Builder::new().prefix(prefix).tempfile_in(directory).unwrap().keep().unwrap()
        };
        let ((out, stdout), (err, stderr)) = (create("stdout-"), create("stderr-"));
        let child = command.stdin(Stdio::null()).stdout(out).stderr(err).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")), stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Its standard error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap_or_default()).into_owned()
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    /// Whether it has logged the word `ready`, of which "already" is no case.
    pub fn said_ready(&self) -> bool {
        self.log().split(|c: char| !c.is_alphanumeric()).any(|word| word == "ready")
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        if let Some(status) = self.child.try_wait().unwrap() {
            panic!("the broker ended by itself, with {status}");
        }
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        // Once a child has been waited for, its id may be another process's.
        self.assert_running();
        kill(Pid::from_raw(self.id() as i32), signal).unwrap();
    }

    /// Waits until a SIGSTOP has reached every thread.
    #[track_caller]
    pub fn wait_until_frozen(&self) {
        let threads = PathBuf::from(format!("/proc/{}/task", self.id()));
        let is_frozen = |thread: &String| {
            let status = fs::read_to_string(threads.join(thread).join("status"));
            status.ok().is_none_or(|status| status.contains("State:\tT"))
        };
        eventually("the process is frozen", || files::names(&threads).iter().all(is_frozen));
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the process ends", || self.child.try_wait().unwrap())
    }

    /// Waits for exit status 1, after one error and its cure.
    #[track_caller]
    pub fn refusal(mut self) -> Refusal {
        let status = wait_for("the broker refuses to start", || {
            assert!(!self.said_ready(), "the broker started");
            self.child.try_wait().unwrap()
        });
        assert_eq!(status.code(), Some(1));
        assert_eq!(self.stdout(), "");
        let log = self.log();
        let lines: Vec<_> = log.lines().skip_while(|line| !line.starts_with("error: ")).collect();
        let [error, help] = lines[..] else { panic!("the output does not end with one error and its help") };
        let help = help.strip_prefix("  help: ").expect("help follows the error");
        assert!(!help.is_empty() && !log.contains("panicked"));
        Refusal { error: error.to_owned(), help: help.to_owned(), log }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if it has ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        // The test runner shows this only if the test fails.
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        eprintln!("--- the log of process {} ---\n{}", self.id(), lines[lines.len().saturating_sub(60)..].join("\n"));
    }
}
