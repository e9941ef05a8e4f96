//! From a key's text to its typed value, by Kafka's rules and with Kafka's messages.

use std::fmt;

use crate::key::{Bounds, Condition, ConfigType, Key, Refusal};

/// The longest string of the protocol's older versions.
pub(crate) const MAX_VALUE_BYTES: usize = i16::MAX as usize;

/// A value that has its key's type and lies within its bounds.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Boolean(bool),
    Number(i64),
    Fraction(f64),
    Text(String),
    List(Vec<String>),
}

/// Why a text is no value for a key.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Invalid {
    /// It does not have the key's type.
    Type,
    /// A list has an empty item.
    EmptyItem,
    /// `shown` lies outside the key's bounds.
    Bounds { shown: String, reason: String },
}

impl Invalid {
    /// What Kafka tells a client that sent `text`, cut short enough for the protocol's strings.
    pub(crate) fn message(&self, key: &Key, text: &str) -> String {
        let shown = match self {
            Self::EmptyItem => return format!("Configuration '{}' values must not be empty.", key.name),
            Self::Type => text,
            Self::Bounds { shown, .. } => shown,
        };
        format!("Invalid value {shown:.1000} for configuration {}: {}", key.name, self.reason(key))
    }

    /// The cause alone, in Kafka's words.
    pub(crate) fn reason(&self, key: &Key) -> String {
        match self {
            Self::Type if key.config_type == ConfigType::Boolean => "Expected value to be either true or false".into(),
            Self::Type => format!("Not a number of type {}", key.config_type.name().to_uppercase()),
            Self::EmptyItem => "An item of the list is empty".into(),
            Self::Bounds { reason, .. } => reason.clone(),
        }
    }
}

impl Value {
    pub(crate) fn parse(key: &Key, text: &str) -> Result<Self, Invalid> {
        let value = Self::of_type(key.config_type, trim(text)).ok_or(Invalid::Type)?;
        value.check(key)?;
        Ok(value)
    }

    pub(crate) fn default_of(key: &Key) -> Option<Self> {
        key.default.map(|text| Self::parse(key, text).expect("a declared default is valid"))
    }

    fn of_type(config_type: ConfigType, text: &str) -> Option<Self> {
        Some(match config_type {
            ConfigType::Boolean => Self::Boolean(text.to_ascii_lowercase().parse().ok()?),
            ConfigType::Short => Self::Number(text.parse::<i16>().ok()?.into()),
            ConfigType::Int => Self::Number(text.parse::<i32>().ok()?.into()),
            ConfigType::Long => Self::Number(text.parse().ok()?),
            ConfigType::Double => Self::Fraction(text.parse().ok().filter(|number: &f64| number.is_finite())?),
            ConfigType::List if text.is_empty() => Self::List(Vec::new()),
            ConfigType::List => {
                let mut seen = std::collections::BTreeSet::new();
                Self::List(text.split(',').map(trim).filter(|item| seen.insert(*item)).map(str::to_owned).collect())
            }
            ConfigType::String | ConfigType::Class | ConfigType::Password => Self::Text(text.to_owned()),
        })
    }

    fn check(&self, key: &Key) -> Result<(), Invalid> {
        let outside = |reason: String| Err(Invalid::Bounds { shown: self.to_string(), reason });
        match (self, key.bounds) {
            (Self::Number(number), Bounds::AtLeast(min) | Bounds::Between(min, _)) if *number < min => {
                outside(format!("Value must be at least {min}"))
            }
            (Self::Number(number), Bounds::Between(_, max)) if *number > max => {
                outside(format!("Value must be no more than {max}"))
            }
            (Self::Number(level), Bounds::GzipLevel) if !matches!(level, -1 | 1..=9) => {
                outside("Value must be between 1 and 9 or equal to -1".into())
            }
            (Self::Fraction(number), Bounds::FractionUpTo(_)) if *number < 0.0 => {
                outside("Value must be at least 0".into())
            }
            (Self::Fraction(number), Bounds::FractionUpTo(max)) if *number > max => {
                outside(format!("Value must be no more than {max}"))
            }
            (Self::Text(word), Bounds::OneOf(words)) => check_word(word, words),
            (Self::List(items), Bounds::Replicas) => check_replicas(key, items),
            (Self::List(items), _) if items.iter().any(String::is_empty) => Err(Invalid::EmptyItem),
            (Self::List(items), Bounds::OneOf(words)) => items.iter().try_for_each(|word| check_word(word, words)),
            _ => Ok(()),
        }
    }

    /// The refusal that this value meets, if any.
    pub(crate) fn refusal(&self, key: &Key) -> Option<Refusal> {
        key.refusal.filter(|refusal| {
            let text = self.to_string();
            match refusal.when {
                Condition::Changed => !text.is_empty() && Some(text.as_str()) != key.default,
                Condition::NoneOf(known) => {
                    !text.is_empty() && !known.iter().any(|one| one.eq_ignore_ascii_case(&text))
                }
            }
        })
    }

    pub(crate) fn boolean(&self) -> bool {
        let Self::Boolean(value) = self else { panic!("the key is not declared as a boolean") };
        *value
    }

    /// The number, in a type that the key's bounds make it fit.
    pub(crate) fn number<T: TryFrom<i64>>(&self) -> T {
        let Self::Number(value) = self else { panic!("the key is not declared as a whole number") };
        T::try_from(*value).unwrap_or_else(|_| panic!("the key's bounds let in {value}, which its field cannot hold"))
    }

    pub(crate) fn fraction(&self) -> f64 {
        let Self::Fraction(value) = self else { panic!("the key is not declared as a double") };
        *value
    }

    pub(crate) fn text(&self) -> &str {
        let Self::Text(value) = self else { panic!("the key is not declared as a string") };
        value
    }

    pub(crate) fn list(&self) -> &[String] {
        let Self::List(items) = self else { panic!("the key is not declared as a list") };
        items
    }
}

/// Prints the value as Java would.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean(value) => value.fmt(f),
            Self::Number(value) => value.fmt(f),
            Self::Fraction(value) if *value == 0.0 || (1e-3..1e7).contains(&value.abs()) => write!(f, "{value:?}"),
            Self::Fraction(value) => {
                let text = format!("{value:E}");
                f.write_str(&if text.contains('.') { text } else { text.replace('E', ".0E") })
            }
            Self::Text(value) => f.write_str(value),
            Self::List(items) => f.write_str(&items.join(",")),
        }
    }
}

/// Java's `String.trim`.
fn trim(text: &str) -> &str {
    text.trim_matches(|c| c <= ' ')
}

fn check_word(word: &str, words: &[&str]) -> Result<(), Invalid> {
    if words.contains(&word) {
        return Ok(());
    }
    Err(Invalid::Bounds { shown: word.to_owned(), reason: format!("String must be one of: {}", words.join(", ")) })
}

fn check_replicas(key: &Key, items: &[String]) -> Result<(), Invalid> {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_pair = |item: &str| item.split_once(':').is_some_and(|(left, right)| is_number(left) && is_number(right));
    if items == ["*"] || items.iter().all(|item| item.is_empty() || is_pair(item)) {
        return Ok(());
    }
    Err(Invalid::Bounds {
        shown: format!("[{}]", items.join(", ")),
        reason: format!(
            "{} must be the literal '*' or a list of replicas in the following format: \
             [partitionId]:[brokerId],[partitionId]:[brokerId],...",
            key.name
        ),
    })
}
