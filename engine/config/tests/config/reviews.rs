//! A verdict on every setting.

use ringmill_config::{Review, Verdict};

/// `line verdict` for each setting.
fn verdicts(review: &Review) -> Vec<String> {
    let word = |verdict: &Verdict| match verdict {
        Verdict::Applied => "applied",
        Verdict::Ignored(_) => "ignored",
        Verdict::Refused(_) => "refused",
    };
    review.findings.iter().map(|finding| format!("{} {}", finding.origin, word(&finding.verdict))).collect()
}

#[test]
fn a_review_goes_on_past_each_refusal() {
    let file = "num.partitions=x\nnum.io.threads=8\nlisteners=TLS://:1\nlog.retention.hours=0\nacme.colour=red\n\
                process.roles=broker\nlog.dirs=/a\nlog.dirs=/b\nlog_dirs=/c\ngroup.consumer.assignors=a.Mine";
    let review = Review::of(file.as_bytes(), &["ringmill.cpus=x".to_owned()]);
    let expected = "line 1 refused,line 2 ignored,line 3 refused,line 4 refused,line 5 ignored,line 6 refused,\
                    line 7 ignored,line 8 applied,line 9 refused,line 10 refused,--override refused";
    assert_eq!(verdicts(&review).join(","), expected);
    assert_eq!((review.starts(), review.errors), (false, vec![]));
}

#[test]
fn a_listener_that_cannot_be_read_is_not_held_against_the_other_keys() {
    let file = "listeners=${LISTENERS}\ncontroller.listener.names=C\ninter.broker.listener.name=INNER";
    assert_eq!(verdicts(&Review::of(file.as_bytes(), &[])), ["line 1 refused", "line 2 applied", "line 3 applied"]);
}

#[test]
fn a_caution_goes_with_its_setting() {
    let review = Review::of(b"num.partitions=2\noffsets.topic.replication.factor=3", &[]);
    assert!(review.starts() && review.findings[0].cautions.is_empty());
    assert!(review.findings[1].cautions[0].contains("the offsets topic gets one replica"));
    assert_eq!(review.cautions, [""; 0]);
    assert!(Review::of(b"num.partitions=2", &[]).cautions[0].contains("factor=3 (the default)"));
}

#[test]
fn a_file_that_is_not_text_has_one_error_and_no_findings() {
    let review = Review::of(b"n\0o\0", &[]);
    assert_eq!((review.starts(), review.errors.len(), review.findings.len()), (false, 1, 0));
}

#[test]
fn a_sole_voter_that_asks_for_offsets_replicas_waits_for_other_brokers() {
    let file = "node.id=1\nprocess.roles=broker,controller\nlisteners=PLAINTEXT://:9092,C://:9093\n\
                controller.listener.names=C\ncontroller.quorum.voters=1@localhost:9093\n";
    let has_one = |more: &str| {
        let loaded = ringmill_config::BrokerConfig::load(Some([file, more].concat().as_bytes()), &[]).unwrap();
        loaded.config.cluster.may_have_one_offsets_replica
    };
    assert!(has_one("") && !has_one("offsets.topic.replication.factor=3"));
}
