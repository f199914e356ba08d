//! Text on its way to a person.

use std::error::Error;

/// At most `limit` bytes of `text`, ending in an ellipsis where something was left out.
pub fn cut(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit.saturating_sub('…'.len_utf8())));
        text.push('…');
    }
    text
}

/// An error and its causes on one line. A cause that its error already quotes is not repeated.
pub fn causes(error: &dyn Error) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string) {
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line
}

/// `1 object`, `2 objects`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_never_splits_a_character_and_cutting_twice_changes_nothing() {
        let once = cut("ääääää".into(), 8);
        assert_eq!(once, "ää…");
        assert_eq!(cut(once.clone(), 8), once);
    }
}
