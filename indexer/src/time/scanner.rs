//! The pieces that written times are made of.

use super::calendar::{HOUR, MINUTE, SECOND};

/// A place in a text. It moves over whole characters only, and ignores the case of ASCII letters.
#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    pub(super) fn rest(&self) -> &'a str {
        self.text.get(self.at..).unwrap_or_default()
    }

    fn bytes(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    pub(super) fn is_done(&self) -> bool {
        self.at == self.text.len()
    }

    /// Passes `literal`, if it comes next.
    pub(super) fn take(&mut self, literal: &str) -> bool {
        let found = self.bytes().get(..literal.len()).is_some_and(|next| next.eq_ignore_ascii_case(literal.as_bytes()));
        self.at += if found { literal.len() } else { 0 };
        found
    }

    /// Passes the ASCII characters that `wanted` accepts.
    pub(super) fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.bytes().take_while(|byte| byte.is_ascii() && wanted(*byte)).count();
        self.at += length;
        &rest[..length]
    }

    /// How many digits come next.
    pub(super) fn digits(&self) -> usize {
        self.bytes().iter().take_while(|byte| byte.is_ascii_digit()).count()
    }

    /// A number of one to `most` digits, where `most` is at most 18.
    pub(super) fn number(&mut self, most: usize) -> Option<i64> {
        let start = self.at;
        let mut number = 0;
        for digit in self.bytes().iter().take(most).take_while(|byte| byte.is_ascii_digit()) {
            number = number * 10 + i64::from(digit - b'0');
            self.at += 1;
        }
        (self.at > start).then_some(number)
    }

    /// Up to `most` digits after a decimal point, as that part of `unit`, rounded down.
    pub(super) fn fraction(&mut self, most: usize, unit: i64) -> Option<i64> {
        let digits = self.digits().min(most);
        let used = digits.min(9);
        let part = self.number(used)? * unit / 10_i64.pow(used as u32);
        self.at += digits - used;
        Some(part)
    }

    /// `Z`, `+01`, `+0130`, `+01:30` or `+01:30:15`, in milliseconds. It stays in place if there is none.
    pub(super) fn offset(&mut self) -> Option<i64> {
        if self.take("Z") {
            return Some(0);
        }
        let mut ahead = *self;
        let sign = if ahead.take("-") { -1 } else { ahead.take("+").then_some(1)? };
        let mut offset = ahead.two_digits(23)? * HOUR;
        for unit in [MINUTE, SECOND] {
            if !ahead.take(":") && ahead.digits() == 0 {
                break;
            }
            offset += ahead.two_digits(59)? * unit;
        }
        *self = ahead;
        Some(sign * offset)
    }

    fn two_digits(&mut self, most: i64) -> Option<i64> {
        (self.digits() >= 2).then(|| self.number(2))?.filter(|number| *number <= most)
    }
}
