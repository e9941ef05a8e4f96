//! What a key's declaration says, and the builder that the tables in `keys` are written with.

use std::fmt;

/// The type of a key's value. The numbers are the protocol's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConfigType {
    /// `true` or `false`.
    Boolean = 1,
    /// Text.
    String = 2,
    /// A signed 32-bit number.
    Int = 3,
    /// A signed 16-bit number.
    Short = 4,
    /// A signed 64-bit number.
    Long = 5,
    /// A decimal fraction.
    Double = 6,
    /// Items separated by commas.
    List = 7,
    /// The name of a Java class.
    Class = 8,
    /// Text that is never shown.
    Password = 9,
}

impl ConfigType {
    /// The `config_type` of a DescribeConfigs answer.
    pub fn code(self) -> i8 {
        self as i8
    }

    /// The type's name, in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Boolean => "boolean",
            Self::String => "string",
            Self::Int => "int",
            Self::Short => "short",
            Self::Long => "long",
            Self::Double => "double",
            Self::List => "list",
            Self::Class => "class",
            Self::Password => "password",
        }
    }
}

/// Which values of its type a key takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bounds {
    /// All of them.
    Any,
    /// A whole number, this one or greater.
    AtLeast(i64),
    /// A whole number between these two, both included.
    Between(i64, i64),
    /// A fraction from zero up to this one.
    FractionUpTo(f64),
    /// One of these words; for a list, any number of them.
    OneOf(&'static [&'static str]),
    /// 1 to 9, or -1.
    GzipLevel,
    /// `*`, or a list of `partition:broker`.
    Replicas,
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => Ok(()),
            Self::AtLeast(min) => write!(f, "at least {min}"),
            Self::Between(min, max) => write!(f, "{min} to {max}"),
            Self::FractionUpTo(max) => write!(f, "0 to {max}"),
            Self::OneOf(words) => f.write_str(&words.join(", ")),
            Self::GzipLevel => f.write_str("1 to 9, or -1"),
            Self::Replicas => f.write_str("`*`, or `partition:broker` pairs"),
        }
    }
}

/// What becomes of a valid value that is not refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It takes effect.
    Applied,
    /// It has no effect, for this reason.
    Ignored(&'static str),
}

/// Values that are valid for Kafka, but that promise something which Ringmill cannot keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Which values are refused.
    pub when: Condition,
    /// Why.
    pub reason: &'static str,
}

/// Picks out the values that a [`Refusal`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// Any value but the default or an empty one.
    Changed,
    /// Any value but these or an empty one.
    NoneOf(&'static [&'static str]),
}

/// Where Kafka lets a broker key be changed while the broker runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateMode {
    /// Nowhere: it takes a restart.
    ReadOnly,
    /// For one broker at a time.
    PerBroker,
    /// For one broker, or as the default of all.
    ClusterWide,
}

/// A broker key that gives a topic key its value when the topic sets none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BrokerSynonym {
    /// The broker key.
    pub name: &'static str,
    /// How many of the topic key's units make one of the broker key's.
    pub factor: i64,
}

/// The one declaration of a broker key or a topic key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Key {
    /// Its name.
    pub name: &'static str,
    /// The type of its value.
    pub config_type: ConfigType,
    /// Its value when nothing sets it, written as Kafka prints it.
    pub default: Option<&'static str>,
    /// The values that it takes.
    pub bounds: Bounds,
    /// What it does. Empty for most ignored keys, whose [`Status`] says all there is to say.
    pub description: &'static str,
    /// Whether it takes effect.
    pub status: Status,
    /// The values that stop the start, or fail the request.
    pub refusal: Option<Refusal>,
    /// For a broker key, how it may change at run time.
    pub update_mode: UpdateMode,
    /// For a topic key, the broker keys behind it, strongest first.
    pub synonyms: &'static [BrokerSynonym],
    /// Whether listings leave it out unless it is set.
    pub internal: bool,
    /// Whether Kafka has no default for it, so that listings show none.
    pub required_by_kafka: bool,
    /// Whether security or durability rests on it, so that a near miss of its name stops the start.
    pub critical: bool,
}

/// Keys that are documented together.
#[derive(Clone, Copy, Debug)]
pub struct Family {
    /// The heading that they go under.
    pub title: &'static str,
    /// Their declarations.
    pub keys: &'static [Key],
}

macro_rules! constructors {
    ($($function:ident => $config_type:ident),*) => {$(
        pub(crate) const fn $function(name: &'static str) -> Key {
            Key::new(name, ConfigType::$config_type)
        }
    )*};
}

constructors! {
    boolean => Boolean, string => String, int => Int, short => Short, long => Long, double => Double, list => List,
    class => Class, password => Password
}

/// Gives a family of keys their shared reason for having no effect.
pub(crate) const fn ignored<const N: usize>(reason: &'static str, mut keys: [Key; N]) -> [Key; N] {
    let mut index = 0;
    while index < N {
        keys[index].status = Status::Ignored(reason);
        index += 1;
    }
    keys
}

/// Keeps a family of keys that Kafka does not list out of our listings too, unless they are set.
pub(crate) const fn internal<const N: usize>(mut keys: [Key; N]) -> [Key; N] {
    let mut index = 0;
    while index < N {
        keys[index].internal = true;
        index += 1;
    }
    keys
}

impl Key {
    /// One sentence or a few on the key, for DescribeConfigs.
    pub fn documentation(&self) -> String {
        match self.status {
            Status::Applied => self.description.to_owned(),
            Status::Ignored(reason) => format!("{} No effect: {reason}.", self.description).trim_start().to_owned(),
        }
    }

    /// Whether its value must never be shown.
    pub fn is_sensitive(&self) -> bool {
        self.config_type == ConfigType::Password
    }

    /// Whether it says how a listener's connections are encrypted or authenticated.
    pub(crate) fn is_about_security(&self) -> bool {
        self.name.starts_with("ssl.")
            || self.name.starts_with("sasl.")
            || matches!(self.name, "connections.max.reauth.ms" | "ringmill.scram.bootstrap.users")
    }

    /// Whether it names a key store or a trust store, or opens one. Those change at run time, for one listener.
    pub fn is_about_stores(&self) -> bool {
        ["ssl.keystore.", "ssl.truststore.", "ssl.key."].iter().any(|start| self.name.starts_with(start))
    }

    /// Whether `listener.name.NAME.` before it sets it for that listener.
    pub(crate) fn is_per_listener(&self) -> bool {
        (self.is_about_security() && !self.name.starts_with("sasl.mechanism."))
            || matches!(self.name, "max.connections" | "max.connection.creation.rate")
    }

    const fn new(name: &'static str, config_type: ConfigType) -> Self {
        Self {
            name,
            config_type,
            default: None,
            bounds: Bounds::Any,
            description: "",
            status: Status::Applied,
            refusal: None,
            update_mode: UpdateMode::ReadOnly,
            synonyms: &[],
            internal: false,
            required_by_kafka: false,
            critical: false,
        }
    }

    pub(crate) const fn default(self, value: &'static str) -> Self {
        Self { default: Some(value), ..self }
    }

    pub(crate) const fn within(self, bounds: Bounds) -> Self {
        Self { bounds, ..self }
    }

    pub(crate) const fn at_least(self, min: i64) -> Self {
        self.within(Bounds::AtLeast(min))
    }

    pub(crate) const fn between(self, min: i64, max: i64) -> Self {
        self.within(Bounds::Between(min, max))
    }

    pub(crate) const fn one_of(self, words: &'static [&'static str]) -> Self {
        self.within(Bounds::OneOf(words))
    }

    pub(crate) const fn about(self, description: &'static str) -> Self {
        Self { description, ..self }
    }

    pub(crate) const fn refused(self, when: Condition, reason: &'static str) -> Self {
        Self { refusal: Some(Refusal { when, reason }), critical: true, ..self }
    }

    pub(crate) const fn per_broker(self) -> Self {
        Self { update_mode: UpdateMode::PerBroker, ..self }
    }

    pub(crate) const fn cluster_wide(self) -> Self {
        Self { update_mode: UpdateMode::ClusterWide, ..self }
    }

    pub(crate) const fn inherits(self, synonyms: &'static [BrokerSynonym]) -> Self {
        Self { synonyms, ..self }
    }

    pub(crate) const fn internal(self) -> Self {
        Self { internal: true, ..self }
    }

    pub(crate) const fn required_by_kafka(self) -> Self {
        Self { required_by_kafka: true, ..self }
    }

    pub(crate) const fn critical(self) -> Self {
        Self { critical: true, ..self }
    }
}
