//! Running the binary.

use std::process::{Child, Command, Stdio};

use ringmill_bench::results::{Run, Verification};

/// How a command ended.
pub struct Ended {
    pub status: i32,
    pub output: String,
    pub errors: String,
}

impl Ended {
    pub fn of(child: Child) -> Self {
        let ended = child.wait_with_output().unwrap();
        let [output, errors] = [ended.stdout, ended.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: ended.status.code().unwrap(), output, errors }
    }

    /// What `--json -` printed.
    pub fn results(&self) -> Run {
        serde_json::from_str(&self.output).unwrap_or_else(|error| panic!("{error}: {}", self.errors))
    }

    #[track_caller]
    pub fn assert_failed(&self, status: i32, cause: &str) {
        assert!(self.status == status && self.errors.contains(cause), "exit {}: {}", self.status, self.errors);
    }
}

/// Starts `ringmill-bench run`.
pub fn spawn(address: &str, flags: &str) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ringmill-bench"));
    command.args(["run", "-b", address]).args(flags.split_whitespace());
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

pub fn attempt(address: &str, flags: &str) -> Ended {
    Ended::of(spawn(address, flags))
}

/// A run with no warm-up that must succeed.
#[track_caller]
pub fn run(address: &str, flags: &str) -> Run {
    let ended = attempt(address, &format!("--warm-up 0s --json - {flags}"));
    assert_eq!(ended.status, 0, "{flags}: {}", ended.errors);
    ended.results()
}

/// Expected, missing, duplicated and damaged.
pub fn verified(run: &Run) -> [u64; 4] {
    let Verification { expected, missing, duplicated, damaged, .. } = run.verification.unwrap();
    [expected, missing, duplicated, damaged]
}
