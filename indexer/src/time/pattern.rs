//! Joda's patterns, such as `dd/MMM/yyyy:HH:mm:ss Z`, for reading. Names are English.

use super::{
    TimeError,
    calendar::{HOUR, MINUTE, SECOND, Zone, civil_date, midnight, ordinal_midnight},
    now,
    scanner::Scanner,
};

const LONGEST: usize = 200;

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// The abbreviations that Joda reads, and their hours from UTC.
const ZONES: [(&str, i64); 11] = [
    ("UTC", 0),
    ("UT", 0),
    ("GMT", 0),
    ("EST", -5),
    ("EDT", -4),
    ("CST", -6),
    ("CDT", -5),
    ("MST", -7),
    ("MDT", -6),
    ("PST", -8),
    ("PDT", -7),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Pattern {
    text: String,
    tokens: Vec<Token>,
    /// The earliest of the hundred years that two digits can mean.
    first_short_year: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Token {
    Literal(String),
    /// A letter, and how often it is repeated.
    Letter(char, usize),
}

impl Token {
    fn is_number(&self) -> bool {
        match self {
            Self::Letter('M', count) => *count < 3,
            Self::Letter(letter, _) => !"EaZz".contains(*letter),
            Self::Literal(_) => false,
        }
    }
}

#[derive(Default)]
struct Parts {
    year: i64,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    clock: i64,
    half_day_hour: Option<i64>,
    is_afternoon: bool,
    zone: Option<Zone>,
}

impl Pattern {
    /// The error completes the words "as a Joda pattern".
    pub(super) fn compile(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST {
            return Err(format!("it is longer than {LONGEST} bytes"));
        }
        if text.contains("%Y") || text.contains("%d") {
            return Err("it has strftime's % codes; write yyyy-MM-dd HH:mm:ss, say".into());
        }
        let tokens = tokens(text)?;
        check_letters(&tokens)?;
        Ok(Self { text: text.to_owned(), tokens, first_short_year: civil_date(now()).0 - 80 })
    }

    pub(super) fn parse(&self, text: &str) -> Result<i64, TimeError> {
        let mut scanner = Scanner::new(text);
        let mut parts = Parts::default();
        let mismatch = |at: Scanner<'_>| {
            let position = text.chars().count() - at.rest().chars().count() + 1;
            TimeError::new(text, format!("does not fit the pattern {:?} at character {position}", self.text))
        };
        for (index, token) in self.tokens.iter().enumerate() {
            let before = scanner;
            let is_packed = self.tokens.get(index + 1).is_some_and(Token::is_number);
            self.read(token, is_packed, &mut scanner, &mut parts).ok_or_else(|| mismatch(before))?;
        }
        if !scanner.is_done() {
            return Err(mismatch(scanner));
        }
        let day = match parts.day_of_year {
            Some(day) => ordinal_midnight(parts.year, day),
            None => midnight(parts.year, parts.month.unwrap_or(1), parts.day.unwrap_or(1)),
        };
        let day = day.ok_or_else(|| TimeError::new(text, "names a day that the calendar does not have"))?;
        let hours = parts.half_day_hour.map_or(0, |hour| hour + if parts.is_afternoon { 12 } else { 0 });
        Ok(parts.zone.unwrap_or(Zone::UTC).instant(day + hours * HOUR + parts.clock))
    }

    /// `is_packed` says that another number follows with nothing between.
    fn read(&self, token: &Token, is_packed: bool, scanner: &mut Scanner<'_>, parts: &mut Parts) -> Option<()> {
        let (letter, count) = match token {
            Token::Literal(literal) => return scanner.take(literal).then_some(()),
            Token::Letter(letter, count) => (*letter, *count),
        };
        let mut within = |least, most| scanner.number(2).filter(|number| (least..=most).contains(number));
        match letter {
            'M' if count < 3 => parts.month = Some(within(1, 12)?),
            'd' => parts.day = Some(within(1, 31)?),
            'H' => parts.clock += within(0, 23)? * HOUR,
            'k' => parts.clock += within(1, 24)? % 24 * HOUR,
            'h' => parts.half_day_hour = Some(within(1, 12)? % 12),
            'K' => parts.half_day_hour = Some(within(0, 11)?),
            'm' => parts.clock += within(0, 59)? * MINUTE,
            's' => parts.clock += within(0, 59)? * SECOND,
            'S' => parts.clock += scanner.fraction(count, SECOND)?,
            'D' => parts.day_of_year = Some(scanner.number(3)?),
            'M' => parts.month = Some(name(scanner, &MONTHS)?),
            'E' => _ = name(scanner, &WEEKDAYS)?,
            'a' => parts.is_afternoon = !scanner.take("AM") && scanner.take("PM").then_some(true)?,
            'Z' if count < 3 => parts.zone = Some(Zone::Fixed(scanner.offset()?)),
            'Z' => {
                let id = scanner.take_while(|byte| byte.is_ascii_alphanumeric() || b"/_+-".contains(&byte));
                parts.zone = Some(Zone::parse(id).ok()?);
            }
            'z' => parts.zone = Some(Zone::Fixed(ZONES.iter().find(|(name, _)| scanner.take(name))?.1 * HOUR)),
            _ => parts.year = self.year(scanner, count, is_packed)?,
        }
        Some(())
    }

    fn year(&self, scanner: &mut Scanner<'_>, count: usize, is_packed: bool) -> Option<i64> {
        let digits = scanner.digits().min(if is_packed { count.min(8) } else { 8 });
        let year = scanner.number(digits)?;
        match (count, digits) {
            (2, 2) => Some(self.first_short_year + (year - self.first_short_year).rem_euclid(100)),
            // Joda would put `31/01/24` in the year 24.
            (_, ..4) => None,
            _ => Some(year),
        }
    }
}

/// The number, from 1, of the name that comes next, whole or in three letters.
fn name(scanner: &mut Scanner<'_>, names: &[&str]) -> Option<i64> {
    (1..).zip(names).find(|(_, name)| scanner.take(name) || scanner.take(&name[..3])).map(|(number, _)| number)
}

fn tokens(text: &str) -> Result<Vec<Token>, String> {
    let mut tokens = Vec::new();
    let mut letters = text.chars().peekable();
    let mut is_quoted = false;
    while let Some(letter) = letters.next() {
        if letter == '\'' && letters.next_if_eq(&'\'').is_none() {
            is_quoted = !is_quoted;
        } else if is_quoted || !letter.is_ascii_alphabetic() {
            tokens.push(Token::Literal(letter.into()));
        } else {
            tokens.push(Token::Letter(letter, 1 + std::iter::from_fn(|| letters.next_if_eq(&letter)).count()));
        }
    }
    if is_quoted { Err("it has a ' that is never closed".into()) } else { Ok(tokens) }
}

/// Refuses the letters that we lack, and the slips of letter case that Joda turns into wrong times.
fn check_letters(tokens: &[Token]) -> Result<(), String> {
    let mut used = String::new();
    for token in tokens {
        match token {
            Token::Letter('T', _) => return Err("it has the letter T outside quotes; write 'T'".into()),
            Token::Letter('X', _) => return Err("it has the letter X; an offset is Z".into()),
            Token::Letter(letter, _) if "yYMdDEaHkhKmsSZz".contains(*letter) => used.push(*letter),
            Token::Letter(letter, _) => return Err(format!("it has the letter {letter}, which is not supported")),
            Token::Literal(_) => {}
        }
    }
    let count = |letters: &str| used.chars().filter(|letter| letters.contains(*letter)).count();
    let has = |letters: &str| count(letters) > 0;
    let faults = [
        (!has("yY"), "it has no year (yyyy)"),
        (count("M") > 1 || count("m") > 1, "it has a month or a minute twice; MM is the month, and mm the minute"),
        (["yY", "dD", "HkhK", "s", "S"].iter().any(|same| count(same) > 1), "it has the same part twice"),
        (has("D") && has("M"), "it has both a month and D, the day of the year; the day of the month is dd"),
        (has("m") && !has("HkhK"), "it has mm, the minute, but no hour; the month is MM"),
        (has("d") && !has("M"), "it has a day of the month but no month (MM)"),
        (has("S") && !has("s"), "it has S, the fraction of a second, but no seconds (ss)"),
        (has("hK") && !has("a"), "it has an hour from 1 to 12 but no AM or PM (a); the hour from 0 to 23 is HH"),
        (has("Hk") && has("a"), "it has AM or PM with an hour from 0 to 23; the hour from 1 to 12 is hh"),
    ];
    faults.iter().find(|(is_found, _)| *is_found).map_or(Ok(()), |(_, fault)| Err((*fault).into()))
}
