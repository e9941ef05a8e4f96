//! Showing text that someone else chose, in a log or on a terminal.

/// Whether a character could steer a terminal or fake a line.
pub fn steers(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text, with every character that [`steers`] spelled out.
pub fn plain(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if steers(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_stays_on_one_line() {
        assert_eq!(plain("é\r\n\u{1b}[2J\u{2028}"), r"é\r\n\u{1b}[2J\u{2028}");
    }
}
