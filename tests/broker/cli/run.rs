//! Running the binary as a person would, with no terminal.

use std::ffi::OsStr;
use std::fs;
use std::process::Command;

use crate::harness::wait_for;

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Runs `ringmill` with these arguments and an empty standard input.
pub fn ringmill(arguments: &[impl AsRef<OsStr>]) -> Ran {
    ringmill_reading(b"", arguments)
}

pub fn ringmill_reading(input: &[u8], arguments: &[impl AsRef<OsStr>]) -> Ran {
    struct Running(std::process::Child);
    impl Drop for Running {
        fn drop(&mut self) {
            let _ = self.0.kill();
            let _ = self.0.wait();
        }
    }
    let directory = tempfile::tempdir().unwrap();
    let [stdin, stdout, stderr] = ["stdin", "stdout", "stderr"].map(|name| directory.path().join(name));
    fs::write(&stdin, input).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_ringmill"));
    command.args(arguments).stdin(fs::File::open(&stdin).unwrap());
    command.stdout(fs::File::create(&stdout).unwrap()).stderr(fs::File::create(&stderr).unwrap());
    let mut running = Running(command.spawn().unwrap());
    let status = wait_for("the command ends", || running.0.try_wait().unwrap());
    let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
    Ran { status: status.code().expect("it was not killed"), stdout: read(&stdout), stderr: read(&stderr) }
}

impl Ran {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn output(self) -> String {
        assert_eq!(self.status, 0, "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.output()).unwrap()
    }

    /// The one error and its help, of a command that must have failed.
    #[track_caller]
    pub fn failure(self) -> String {
        let errors = self.stderr.lines().filter(|line| line.starts_with("error: ")).count();
        assert!(self.status == 1 && errors == 1 && self.stderr.contains("\n  help: "), "{self:#?}");
        self.stderr[self.stderr.find("error: ").unwrap()..].to_owned()
    }
}
