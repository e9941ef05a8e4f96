//! Kafka's broker keys for TLS, SASL and access control.
//!
//! TLS and SASL keys protect nothing until a listener uses them, in Kafka too. So it is the listener that is refused.

use crate::key::{Condition, Family, boolean, class, double, ignored, int, list, long, password, short, string};

pub(super) const ACCESS: Family = Family {
    title: "Access control",
    keys: &ignored(
        "this version has no access control",
        [
            class("alter.config.policy.class.name")
                .refused(Condition::Changed, "Ringmill cannot load a Java class, so the policy would not be enforced"),
            string("authorizer.class.name").default("").refused(
                Condition::Changed,
                "this version has no authorizer, so every client would be allowed everything",
            ),
            class("create.topic.policy.class.name")
                .refused(Condition::Changed, "Ringmill cannot load a Java class, so the policy would not be enforced"),
            list("early.start.listeners"),
            class("principal.builder.class")
                .default("org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder")
                .per_broker()
                .refused(Condition::Changed, "Ringmill cannot load a Java class, so every client would be anonymous"),
            string("super.users").internal(),
            boolean("allow.everyone.if.no.acl.found").default("false").internal(),
        ],
    ),
};

pub(super) const TLS: Family = Family {
    title: "TLS",
    keys: &ignored(
        "no listener uses TLS",
        [
            string("security.providers"),
            boolean("ssl.allow.dn.changes").default("false"),
            boolean("ssl.allow.san.changes").default("false"),
            list("ssl.cipher.suites").default("").per_broker(),
            string("ssl.client.auth")
                .default("none")
                .one_of(&["required", "requested", "none"])
                .per_broker()
                .critical(),
            list("ssl.enabled.protocols").default("TLSv1.2,TLSv1.3").per_broker(),
            string("ssl.endpoint.identification.algorithm").default("https").per_broker(),
            class("ssl.engine.factory.class").per_broker(),
            password("ssl.key.password").per_broker(),
            string("ssl.keymanager.algorithm").default("SunX509").per_broker(),
            password("ssl.keystore.certificate.chain").per_broker(),
            password("ssl.keystore.key").per_broker(),
            string("ssl.keystore.location").per_broker(),
            password("ssl.keystore.password").per_broker(),
            string("ssl.keystore.type").default("JKS").per_broker(),
            string("ssl.principal.mapping.rules").default("DEFAULT"),
            string("ssl.protocol").default("TLSv1.3").per_broker(),
            string("ssl.provider").per_broker(),
            string("ssl.secure.random.implementation").per_broker(),
            string("ssl.trustmanager.algorithm").default("PKIX").per_broker(),
            password("ssl.truststore.certificates").per_broker(),
            string("ssl.truststore.location").per_broker(),
            password("ssl.truststore.password").per_broker(),
            string("ssl.truststore.type").default("JKS").per_broker(),
        ],
    ),
};

pub(super) const SASL: Family = Family {
    title: "SASL",
    keys: &ignored(
        "no listener uses SASL",
        [
            int("connection.failed.authentication.delay.ms").default("100").at_least(0),
            long("connections.max.reauth.ms").default("0"),
            long("delegation.token.expiry.check.interval.ms").default("3600000").at_least(1),
            long("delegation.token.expiry.time.ms").default("86400000").at_least(1),
            long("delegation.token.max.lifetime.ms").default("604800000").at_least(1),
            password("delegation.token.secret.key"),
            class("sasl.client.callback.handler.class"),
            list("sasl.enabled.mechanisms").default("GSSAPI").per_broker().critical(),
            password("sasl.jaas.config").per_broker(),
            string("sasl.kerberos.kinit.cmd").default("/usr/bin/kinit").per_broker(),
            long("sasl.kerberos.min.time.before.relogin").default("60000").per_broker(),
            list("sasl.kerberos.principal.to.local.rules").default("DEFAULT").per_broker(),
            string("sasl.kerberos.service.name").per_broker(),
            double("sasl.kerberos.ticket.renew.jitter").default("0.05").per_broker(),
            double("sasl.kerberos.ticket.renew.window.factor").default("0.8").per_broker(),
            class("sasl.login.callback.handler.class"),
            class("sasl.login.class"),
            int("sasl.login.connect.timeout.ms"),
            int("sasl.login.read.timeout.ms"),
            short("sasl.login.refresh.buffer.seconds").default("300").per_broker(),
            short("sasl.login.refresh.min.period.seconds").default("60").per_broker(),
            double("sasl.login.refresh.window.factor").default("0.8").per_broker(),
            double("sasl.login.refresh.window.jitter").default("0.05").per_broker(),
            long("sasl.login.retry.backoff.max.ms").default("10000"),
            long("sasl.login.retry.backoff.ms").default("100"),
            string("sasl.mechanism.controller.protocol").default("GSSAPI"),
            string("sasl.mechanism.inter.broker.protocol").default("GSSAPI").per_broker(),
            boolean("sasl.oauthbearer.allow.unverified.audience").default("false"),
            boolean("sasl.oauthbearer.allow.unverified.issuer").default("false"),
            string("sasl.oauthbearer.assertion.algorithm").default("RS256").one_of(&["ES256", "RS256"]),
            string("sasl.oauthbearer.assertion.claim.aud"),
            int("sasl.oauthbearer.assertion.claim.exp.seconds").default("300").between(0, 86_400),
            string("sasl.oauthbearer.assertion.claim.iss"),
            boolean("sasl.oauthbearer.assertion.claim.jti.include").default("false"),
            int("sasl.oauthbearer.assertion.claim.nbf.seconds").default("60").between(0, 3600),
            string("sasl.oauthbearer.assertion.claim.sub"),
            string("sasl.oauthbearer.assertion.file"),
            string("sasl.oauthbearer.assertion.private.key.file"),
            password("sasl.oauthbearer.assertion.private.key.passphrase"),
            string("sasl.oauthbearer.assertion.template.file"),
            string("sasl.oauthbearer.client.credentials.client.id"),
            password("sasl.oauthbearer.client.credentials.client.secret"),
            int("sasl.oauthbearer.clock.skew.seconds").default("30"),
            list("sasl.oauthbearer.expected.audience").default(""),
            string("sasl.oauthbearer.expected.issuer"),
            long("sasl.oauthbearer.jwks.endpoint.refresh.ms").default("3600000"),
            long("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms").default("10000"),
            long("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms").default("100"),
            string("sasl.oauthbearer.jwks.endpoint.url"),
            class("sasl.oauthbearer.jwt.retriever.class")
                .default("org.apache.kafka.common.security.oauthbearer.DefaultJwtRetriever"),
            class("sasl.oauthbearer.jwt.validator.class")
                .default("org.apache.kafka.common.security.oauthbearer.DefaultJwtValidator"),
            string("sasl.oauthbearer.scope"),
            string("sasl.oauthbearer.scope.claim.name").default("scope"),
            string("sasl.oauthbearer.sub.claim.name").default("sub"),
            string("sasl.oauthbearer.token.endpoint.url"),
            class("sasl.server.callback.handler.class"),
            int("sasl.server.max.receive.size").default("524288"),
        ],
    ),
};
