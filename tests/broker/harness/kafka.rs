//! Apache Kafka in Ringmill's place, to show that what the tests expect is what Kafka does.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::Process;

const LIBS: &str = "RINGMILL_TEST_KAFKA_LIBS";
const CLUSTER_ID: &str = "cmluZ21pbGwtaW50ZXJvcA";

/// Whether the tests run against Kafka.
pub fn is_kafka() -> bool {
    std::env::var_os(LIBS).is_some()
}

/// The command that starts Kafka. It first formats the data directory, if that is new.
pub(super) fn start_command(properties: &Path, data: &Path) -> Command {
    if !data.join("meta.properties").exists() {
        let mut format = java("kafka.tools.StorageTool");
        format.args(["format", "--cluster-id", CLUSTER_ID, "--config"]).arg(properties);
        assert!(Process::spawn(format, properties.parent().unwrap()).wait().success());
    }
    let mut start = java("kafka.Kafka");
    start.arg(properties);
    start
}

fn java(class: &str) -> Command {
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx1g"]);
    java.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
    java.arg("-cp").arg(PathBuf::from(std::env::var_os(LIBS).unwrap()).join("*")).arg(class);
    java
}
