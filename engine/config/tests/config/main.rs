//! The crate as its users see it.

mod documentation;
mod files;
mod listeners;
mod refusals;
mod topics;
mod values;

use ringmill_config::{BrokerConfig, Loaded};

const SAMPLE: &str = include_str!("../../../../netserver/dist/server.properties");

#[track_caller]
fn load(file: &str) -> Loaded {
    BrokerConfig::load(Some(file.as_bytes()), &[]).expect("the file loads")
}

fn notices(file: &str) -> Vec<String> {
    load(file).notices.iter().map(ToString::to_string).collect()
}

/// The error and its cure, as one text.
#[track_caller]
fn refusal(file: &str) -> String {
    let Err(error) = BrokerConfig::load(Some(file.as_bytes()), &[]) else { panic!("{file:?} was accepted") };
    format!("{error}; {}", error.help())
}

#[track_caller]
fn assert_refused(cases: &[(&str, &str)]) {
    for (file, expected) in cases {
        let message = refusal(file);
        assert!(message.contains(expected), "{file:?} gave {message:?}, which lacks {expected:?}");
    }
}
