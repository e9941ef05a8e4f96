//! Files that must not start.

use ringmill_config::NoticeKind;

use crate::{assert_refused, load};

#[test]
fn a_security_setting_that_cannot_be_honoured_stops_the_start() {
    assert_refused(&[
        ("security.inter.broker.protocol=SSL", "no advertised client listener is named SSL"),
        ("authorizer.class.name=a.StandardAuthorizer", "its rules would not hold"),
        ("listener.name.a.plain.sasl.server.callback.handler.class=a.Ldap", "its checks would not be made"),
        ("sasl.oauthbearer.jwt.validator.class=a.Validator", "its checks would not be made"),
        ("ssl.engine.factory.class=a.Factory", "its checks would not be made"),
        ("ssl.trustmanager.algorithm=Spiffe", "its checks would not be made"),
        ("create.topic.policy.class.name=a.Policy", "would not be enforced"),
        ("alter.config.policy.class.name=a.Policy", "would not be enforced"),
        ("listener.name.plaintext.principal.builder.class=a.Builder", "would get other names"),
    ]);
}

#[test]
fn security_settings_that_guard_nothing_in_kafka_either_only_get_a_notice() {
    let loaded = load(
        "authorizer.class.name=\nssl.client.auth=required\nlistener.name.x.ssl.keystore.location=/k\n\
         listener.name.x.scram-sha-256.sasl.jaas.config=M required a=\"b\";\nsuper.users=User:a;User:b",
    );
    assert_eq!(loaded.notices.iter().map(|notice| notice.kind).collect::<Vec<_>>(), [NoticeKind::Ignored; 4]);
}

#[test]
fn a_durability_setting_that_cannot_be_honoured_stops_the_start() {
    assert_refused(&[
        ("remote.log.storage.system.enable=TRUE", "no tiered storage"),
        ("log.dirs=/a,/b\ncordoned.log.dirs=/a", "cannot cordon"),
    ]);
}

#[test]
fn a_near_miss_of_a_security_or_durability_key_stops_the_start() {
    assert_refused(&[
        ("authoriser.class.name=x", "looks like authorizer.class.name"),
        ("listener=SSL://:1", "looks like listeners"),
        ("listener.name.a.ssl.client.auht=required", "looks like ssl.client.auth"),
        ("log_dirs=/data", "looks like log.dirs"),
        ("min.insync.replica=2", "looks like min.insync.replicas"),
        ("flush.messages=1", "write log.flush.interval.messages"),
        ("controler.quorum.voters=1@a:1,2@b:1", "looks like controller.quorum.voters"),
    ]);
}

#[test]
fn keys_that_contradict_each_other_are_refused() {
    assert_refused(&[
        ("node.id=1\nbroker.id=2", "must agree"),
        ("group.consumer.session.timeout.ms=70000", "at most group.consumer.max.session.timeout.ms"),
        ("queued.max.request.bytes=100", "at least socket.request.max.bytes"),
        ("connections.max.idle.ms=100", "more than connection.failed.authentication.delay.ms"),
        ("log.retention.hours=0", "-1 for no limit"),
        ("group.coordinator.rebalance.protocols=consumer", "add classic"),
    ]);
}
