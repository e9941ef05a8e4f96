//! What protects a client's connections, as its properties file says.

use ringmill_config::{ConfigError, SecuritySettings};
use ringmill_wire::SecurityProtocol;

use crate::ReadFile;
use crate::sasl::{Login, Mechanism, given};
use crate::tls::{ClientTls, Material};

const PROTOCOL: &str = "security.protocol";
const MECHANISM_KEYS: [&str; 2] = ["sasl.mechanism", "sasl.mechanisms"];
/// Keys that nobody sets who does not mean to log in.
const LOGIN_KEYS: [&str; 4] =
    ["sasl.jaas.config", "sasl.username", "sasl.password", "sasl.oauthbearer.token.endpoint.url"];
/// The same for TLS.
const TLS_KEYS: [&str; 6] = [
    "ssl.truststore.location",
    "ssl.truststore.certificates",
    "ssl.keystore.location",
    "ssl.keystore.key",
    "ssl.ca.location",
    "ssl.key.location",
];

/// How a client protects its connections. By default, not at all.
#[derive(Clone, Debug, Default)]
pub struct ClientSecurity {
    /// Its TLS, if it speaks that.
    pub tls: Option<ClientTls>,
    /// How it logs in, if it does.
    pub login: Option<Login>,
}

impl ClientSecurity {
    /// Reads the file of a Java or librdkafka client, and the files that it names. It opens no connection.
    pub fn from_properties(file: &[u8], read: ReadFile) -> Result<Self, ConfigError> {
        let settings = SecuritySettings::of_client(file)?;
        let protocol = protocol(&settings)?;
        let tls = protocol.has_tls().then(|| ClientTls::new(&Material::read(&settings, read)?)).transpose()?;
        let login =
            protocol.has_sasl().then(|| Login::of_client(&settings, mechanism(&settings)?, read)).transpose()?;
        Ok(Self { tls, login })
    }
}

fn protocol(settings: &SecuritySettings) -> Result<SecurityProtocol, ConfigError> {
    if settings.is_set(PROTOCOL) {
        let help = "set it to PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL";
        let protocol = settings.get(PROTOCOL).and_then(SecurityProtocol::from_name);
        return protocol.ok_or_else(|| settings.error(PROTOCOL, "there is no such protocol", help));
    }
    // Java's client would go on without protection, and then wait for an answer that never comes.
    let first_given = |keys: &[&'static str]| keys.iter().copied().find(|key| given(settings, key).is_some());
    let (key, wanted) = match (first_given(&LOGIN_KEYS), first_given(&TLS_KEYS)) {
        (None, None) => return Ok(SecurityProtocol::Plaintext),
        (None, Some(key)) => (key, "SSL"),
        (Some(key), Some(_)) => (key, "SASL_SSL"),
        (Some(key), None) => (key, "SASL_SSL, or SASL_PLAINTEXT for a listener without TLS"),
    };
    Err(settings.error(key, format_args!("it has no effect without {PROTOCOL}"), format!("add {PROTOCOL}={wanted}")))
}

fn mechanism(settings: &SecuritySettings) -> Result<Mechanism, ConfigError> {
    let help = || format!("set it to the one of {} that the listener offers", Mechanism::CHOICES);
    let Some((key, name)) = MECHANISM_KEYS.into_iter().find_map(|key| Some((key, given(settings, key)?))) else {
        return Err(settings.error(MECHANISM_KEYS[0], "it is not set, and a SASL protocol needs it", help()));
    };
    Mechanism::named(name).map_err(|cause| settings.error(key, cause, help()))
}

#[cfg(test)]
mod tests {
    use std::io;

    use ringmill_wire::Principal;

    use super::*;

    fn read(file: &str) -> Result<ClientSecurity, ConfigError> {
        ClientSecurity::from_properties(file.as_bytes(), &|_| Err(io::ErrorKind::NotFound.into()))
    }

    #[test]
    fn the_files_of_java_and_librdkafka_give_the_same_login() {
        let java = "\u{feff}bootstrap.servers=a:1\r\nsecurity.protocol = SASL_PLAINTEXT \r\n\
                    sasl.mechanism=SCRAM-SHA-512\r\n\
                    sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\r\n  \
                    username=\"alice\" \\\r\n  password=\"hunter2\";\r\n";
        let librdkafka = "security.protocol=sasl_plaintext\nsasl.mechanisms=scram-sha-512\n\
                          sasl.username=alice\nsasl.password=hunter2\n";
        for file in [java, librdkafka] {
            let security = read(file).unwrap();
            assert!(security.tls.is_none() && !format!("{security:?}").contains("hunter2"));
            let login = security.login.unwrap();
            assert_eq!((login.mechanism(), login.principal()), ("SCRAM-SHA-512", Some(Principal::user("alice"))));
        }
    }

    #[test]
    fn keys_that_the_protocol_does_not_use_are_passed_over() {
        for file in ["client.id=x", "security.protocol=PLAINTEXT\nsasl.jaas.config=broken\nssl.ca.location=/none"] {
            let security = read(file).unwrap();
            assert!(security.tls.is_none() && security.login.is_none());
        }
    }

    #[test]
    fn each_mistake_is_named_and_no_password_is() {
        const SASL: &str = "security.protocol=SASL_PLAINTEXT\n";
        const PLAIN: &str = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n";
        const OAUTH: &str = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n";
        for (start, rest, expected) in [
            ("", "sasl.password=hunter2", "add security.protocol=SASL_SSL"),
            ("", "ssl.truststore.location=/ca.pem", "add security.protocol=SSL"),
            (SASL, "sasl.password=hunter2", "sasl.mechanism: it is not set"),
            (SASL, "sasl.mechanism=GSSAPI", "Kerberos"),
            (SASL, "sasl.mechanism=SCRAM", "no mechanism \"SCRAM\""),
            (PLAIN, "", "set sasl.username and sasl.password"),
            (PLAIN, "sasl.password=hunter2", "sasl.username: it is not set"),
            (PLAIN, "sasl.jaas.config=M required password=\"hunter2\";", "has no username"),
            (PLAIN, "sasl.jaas.config=M required username=a password=\"hunter2\"", "semicolon"),
            (PLAIN, "sasl.jaas.config=M required username=a password=\u{201c}hunter2\u{201d};", "curly"),
            (PLAIN, "sasl.jaas.config=M required username=a password=hunter2 tokenauth=true;", "delegation"),
            (OAUTH, "", "token.endpoint.url: it is not set"),
            (OAUTH, "sasl.login.callback.handler.class=com.example.Handler", "Java class"),
            (OAUTH, "sasl.oauthbearer.token.endpoint.url=/token", "file:/PATH"),
            (OAUTH, "sasl.oauthbearer.token.endpoint.url=file:/token", "cannot read the file"),
            (OAUTH, "sasl.oauthbearer.token.endpoint.url=http://127.0.0.1/token", "client.id: it is not set"),
        ] {
            let error = read(&[start, rest].concat()).unwrap_err();
            let shown = format!("{error}; {}", error.help());
            assert!(shown.contains(expected) && !shown.contains("hunter2"), "{rest}: {shown}");
        }
    }
}
