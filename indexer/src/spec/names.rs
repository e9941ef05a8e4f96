//! The names that a directory and a Delta column can have.

use super::{DATE_COLUMN, HOUR_COLUMN, TIME_COLUMN, json::quote};

const LONGEST_DATA_SOURCE: usize = 200;
const LONGEST_COLUMN: usize = 255;

/// Paths under `/supervisor/` that are not a supervisor's id.
const ROUTES: [&str; 4] = ["history", "suspendAll", "resumeAll", "terminateAll"];

/// Checks that a name is safe as one directory, and in the URL by which readers open the table.
pub fn check_data_source(name: &str) -> Result<(), String> {
    let is_allowed = |letter: &char| letter.is_alphanumeric() || " -_.+@".contains(*letter);
    let fault = if let Some(letter) = name.chars().find(|letter| !is_allowed(letter)) {
        format!("has the character {letter:?}; it names a directory, so use letters, digits, spaces and - _ . + @")
    } else if name.is_empty() || name.len() > LONGEST_DATA_SOURCE {
        format!("must be from 1 to {LONGEST_DATA_SOURCE} bytes long")
    } else if name.starts_with(['.', '_']) {
        "starts with a dot or an underscore, which marks a directory as hidden".to_owned()
    } else if ROUTES.contains(&name) {
        "is the name of a route; choose another".to_owned()
    } else {
        return Ok(());
    };
    Err(format!("{} {fault}", quote(name)))
}

/// Which of the table's own columns has this name, with letter case folded as Delta folds it.
pub fn own_column(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    [TIME_COLUMN, DATE_COLUMN, HOUR_COLUMN].into_iter().find(|own| *own == name)
}

/// Checks that a dimension or a metric can have this name.
pub fn check_column_name(name: &str) -> Result<(), String> {
    let fault = if name.is_empty() || name.len() > LONGEST_COLUMN {
        format!("must be from 1 to {LONGEST_COLUMN} bytes long")
    } else if name.contains(char::is_control) {
        "has a control character".to_owned()
    } else if let Some(own) = own_column(name) {
        format!("is taken by the table's own column {own}")
    } else {
        return Ok(());
    };
    Err(format!("the column name {} {fault}", quote(name)))
}
