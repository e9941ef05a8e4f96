//! Kafka's keys for TLS, SASL and access control.

use super::SECURITY_PROTOCOLS;
use crate::key::{Condition, Family, Key, boolean, class, double, ignored, int, list, long, password, short, string};

const AUTHORIZERS: &[&str] =
    &["org.apache.kafka.metadata.authorizer.StandardAuthorizer", "kafka.security.authorizer.AclAuthorizer"];
const SERVER_HANDLERS: &[&str] = &[
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler",
    "org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerValidatorCallbackHandler",
    "org.apache.kafka.common.security.plain.internals.PlainServerCallbackHandler",
    "org.apache.kafka.common.security.scram.internals.ScramServerCallbackHandler",
];
const TOKEN_VALIDATORS: &[&str] = &[
    "org.apache.kafka.common.security.oauthbearer.DefaultJwtValidator",
    "org.apache.kafka.common.security.oauthbearer.BrokerJwtValidator",
];
const UNCHECKED: &str = "Ringmill cannot load a Java class, so its checks would not be made";

pub(super) const ACCESS: Family = Family {
    title: "Access control",
    keys: &[
        string("authorizer.class.name")
            .default("")
            .refused(Condition::NoneOf(AUTHORIZERS), "Ringmill cannot load a Java class, so its rules would not hold")
            .about("`org.apache.kafka.metadata.authorizer.StandardAuthorizer` switches ACLs on."),
        string("super.users")
            .internal()
            .about("The principals that no ACL binds, with semicolons between them: `User:admin;User:CN=ops,O=Acme`."),
        boolean("allow.everyone.if.no.acl.found")
            .default("false")
            .internal()
            .about("Whether a resource that no ACL covers is open to all, and not just to `super.users`."),
    ],
};

pub(super) const TLS: Family = Family {
    title: "TLS",
    keys: &[
        string("ssl.keystore.location")
            .per_broker()
            .about("The file with the private key and its certificate chain, as PEM or PKCS#12."),
        password("ssl.keystore.password").per_broker().about("The password of a PKCS#12 key store."),
        password("ssl.key.password").per_broker().about("The password of an encrypted private key."),
        password("ssl.keystore.key").per_broker().about("The private key as PEM text, in place of a file."),
        password("ssl.keystore.certificate.chain").per_broker().about("That key's certificates, as PEM text."),
        string("ssl.truststore.location").per_broker().critical().about(
            "The file with the certificates that peers are checked against, as PEM or PKCS#12. By default, the \
             system's.",
        ),
        password("ssl.truststore.password").per_broker().about("The password of a PKCS#12 trust store."),
        password("ssl.truststore.certificates")
            .critical()
            .per_broker()
            .about("The trusted certificates as PEM text, in place of a file."),
        string("ssl.client.auth")
            .default("none")
            .one_of(&["required", "requested", "none"])
            .per_broker()
            .critical()
            .about("Whether clients show a certificate. A SASL_SSL listener reads it only with the listener's prefix."),
        string("ssl.principal.mapping.rules").default("DEFAULT").about(
            "How a certificate's subject becomes a user name: a list of `RULE:pattern/replacement/`, each perhaps with \
             `L` or `U`, and `DEFAULT` for the whole subject.",
        ),
        list("ssl.enabled.protocols")
            .default("TLSv1.2,TLSv1.3")
            .per_broker()
            .about("The versions of TLS. Older ones than these two are never spoken."),
        list("ssl.cipher.suites").default("").per_broker().about(
            "The cipher suites by Java's names, best first. By default, all those with AES-GCM or ChaCha20 and \
             forward secrecy; there are no others.",
        ),
        string("ssl.endpoint.identification.algorithm").default("https").per_broker().about(
            "If empty, a node that dials another does not compare the host name with the certificate. The chain is \
             still checked.",
        ),
    ],
};

pub(super) const SASL: Family = Family {
    title: "SASL",
    keys: &[
        list("sasl.enabled.mechanisms")
            .default("GSSAPI")
            .per_broker()
            .critical()
            .about("The mechanisms that clients may use, of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER."),
        password("sasl.jaas.config").per_broker().about(
            "With the prefix of a listener and a mechanism: the node's own `username` and `password`, and for PLAIN \
             each `user_NAME`.",
        ),
        string("sasl.mechanism.inter.broker.protocol")
            .default("GSSAPI")
            .per_broker()
            .about("The mechanism with which this node logs in on the inter-broker listener."),
        string("sasl.mechanism.controller.protocol")
            .default("GSSAPI")
            .about("The mechanism with which this node logs in on the controller listener."),
        long("connections.max.reauth.ms")
            .default("0")
            .about("How long a login lasts before the client must repeat it. 0 means as long as the connection."),
        int("connection.failed.authentication.delay.ms")
            .default("100")
            .at_least(0)
            .about("How long a failed login waits for its answer."),
        int("sasl.server.max.receive.size")
            .default("524288")
            .about("The largest request before a client has logged in."),
        string("sasl.oauthbearer.jwks.endpoint.url").about("Where the keys that sign tokens are: a URL, or `file:`."),
        long("sasl.oauthbearer.jwks.endpoint.refresh.ms").default("3600000").about("How often they are read again."),
        long("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms")
            .default("100")
            .about("The first wait after a failure to read them."),
        long("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms").default("10000").about("The longest such wait."),
        string("sasl.oauthbearer.expected.issuer").critical().about("The `iss` that a token must have."),
        list("sasl.oauthbearer.expected.audience")
            .default("")
            .critical()
            .about("A token's `aud` must hold one of these."),
        boolean("sasl.oauthbearer.allow.unverified.issuer")
            .default("false")
            .about("Whether leaving the expected issuer unset goes without a warning."),
        boolean("sasl.oauthbearer.allow.unverified.audience")
            .default("false")
            .about("Whether a token with an `aud` passes when no audience is expected."),
        int("sasl.oauthbearer.clock.skew.seconds").default("30").about("How far the issuer's clock may be off."),
        string("sasl.oauthbearer.sub.claim.name").default("sub").about("The claim that names the user."),
        string("sasl.oauthbearer.token.endpoint.url")
            .about("Where a node gets the token with which it logs in to others."),
        string("sasl.oauthbearer.client.credentials.client.id").about("The client id that it asks with."),
        password("sasl.oauthbearer.client.credentials.client.secret").about("That client's secret."),
        string("sasl.oauthbearer.scope").about("The scope that it asks for."),
    ],
};

pub(super) const CLASSES: Family = Family {
    title: "Security plugins",
    keys: &ignored(
        "Ringmill loads no Java class, and does the work of Kafka's own itself",
        [
            class("alter.config.policy.class.name")
                .refused(Condition::Changed, "Ringmill cannot load a Java class, so the policy would not be enforced"),
            class("create.topic.policy.class.name")
                .refused(Condition::Changed, "Ringmill cannot load a Java class, so the policy would not be enforced"),
            class("principal.builder.class")
                .default("org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder")
                .per_broker()
                .refused(Condition::Changed, "Ringmill cannot load a Java class, so clients would get other names"),
            class("ssl.engine.factory.class").per_broker().refused(
                Condition::NoneOf(&["org.apache.kafka.common.security.ssl.DefaultSslEngineFactory"]),
                UNCHECKED,
            ),
            string("ssl.trustmanager.algorithm")
                .default("PKIX")
                .per_broker()
                .refused(Condition::NoneOf(&["PKIX", "SunPKIX", "SunX509", "X509", "X.509"]), UNCHECKED),
            class("sasl.server.callback.handler.class").refused(Condition::NoneOf(SERVER_HANDLERS), UNCHECKED),
            class("sasl.oauthbearer.jwt.validator.class")
                .default(TOKEN_VALIDATORS[0])
                .refused(Condition::NoneOf(TOKEN_VALIDATORS), UNCHECKED),
            class("sasl.client.callback.handler.class"),
            class("sasl.login.callback.handler.class"),
            class("sasl.login.class"),
            string("security.providers"),
            string("ssl.keymanager.algorithm").default("SunX509").per_broker(),
            string("ssl.provider").per_broker(),
            string("ssl.secure.random.implementation").per_broker(),
        ],
    ),
};

pub(super) const STORE_TYPES: Family = Family {
    title: "Types of stores",
    keys: &ignored(
        "a store's content says whether it is PEM or PKCS#12",
        [
            string("ssl.keystore.type").default("JKS").per_broker(),
            string("ssl.truststore.type").default("JKS").per_broker(),
        ],
    ),
};

pub(super) const RELOADS: Family = Family {
    title: "Checks of a new certificate",
    keys: &ignored(
        "a reloaded certificate may always have other names",
        [boolean("ssl.allow.dn.changes").default("false"), boolean("ssl.allow.san.changes").default("false")],
    ),
};

pub(super) const CONTEXT: Family = Family {
    title: "Java's TLS context",
    keys: &ignored(
        "`ssl.enabled.protocols` alone picks the versions of TLS",
        [string("ssl.protocol").default("TLSv1.3").per_broker()],
    ),
};

pub(super) const EARLY_START: Family = Family {
    title: "Early listeners",
    keys: &ignored("links between nodes never wait for the ACLs to load", [list("early.start.listeners")]),
};

pub(super) const KERBEROS: Family = Family {
    title: "Kerberos and delegation tokens",
    keys: &ignored(
        "Ringmill has no Kerberos and no delegation tokens",
        [
            long("delegation.token.expiry.check.interval.ms").default("3600000").at_least(1),
            long("delegation.token.expiry.time.ms").default("86400000").at_least(1),
            long("delegation.token.max.lifetime.ms").default("604800000").at_least(1),
            password("delegation.token.secret.key"),
            string("sasl.kerberos.kinit.cmd").default("/usr/bin/kinit").per_broker(),
            long("sasl.kerberos.min.time.before.relogin").default("60000").per_broker(),
            list("sasl.kerberos.principal.to.local.rules").default("DEFAULT").per_broker(),
            string("sasl.kerberos.service.name").per_broker(),
            double("sasl.kerberos.ticket.renew.jitter").default("0.05").per_broker(),
            double("sasl.kerberos.ticket.renew.window.factor").default("0.8").per_broker(),
        ],
    ),
};

pub(super) const TOKEN_RETRIEVAL: Family = Family {
    title: "Getting OAuth tokens",
    keys: &ignored(
        "Ringmill gets tokens by client credentials alone, times that itself, and reads no token's scope",
        [
            int("sasl.login.connect.timeout.ms"),
            int("sasl.login.read.timeout.ms"),
            short("sasl.login.refresh.buffer.seconds").default("300").per_broker(),
            short("sasl.login.refresh.min.period.seconds").default("60").per_broker(),
            double("sasl.login.refresh.window.factor").default("0.8").per_broker(),
            double("sasl.login.refresh.window.jitter").default("0.05").per_broker(),
            long("sasl.login.retry.backoff.max.ms").default("10000"),
            long("sasl.login.retry.backoff.ms").default("100"),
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
            class("sasl.oauthbearer.jwt.retriever.class")
                .default("org.apache.kafka.common.security.oauthbearer.DefaultJwtRetriever"),
            string("sasl.oauthbearer.scope.claim.name").default("scope"),
        ],
    ),
};

/// What a client's file may hold beside the broker's keys. All but the first three are librdkafka's.
pub(crate) static CLIENT_KEYS: &[Key] = &[
    string("security.protocol").default("PLAINTEXT").one_of(SECURITY_PROTOCOLS).critical(),
    string("sasl.mechanism"),
    boolean("sasl.oauthbearer.header.urlencode").default("false"),
    string("sasl.mechanisms"),
    string("sasl.oauthbearer.client.id"),
    password("sasl.oauthbearer.client.secret"),
    string("sasl.username"),
    password("sasl.password"),
    string("ssl.ca.location"),
    string("ssl.certificate.location"),
    string("ssl.key.location"),
];
