//! Picks the highest of some tags by semantic version, within a range as Helm, Flux and Fleet write them.

use std::str::FromStr;

use semver::{Version, VersionReq};

/// Any one of these. Cargo's syntax is close, but has no `||`, no `a - b`, no `v`, and takes a bare `1.2.3` for `^1.2.3`.
pub struct Range(Vec<VersionReq>);

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let alternatives = text.split("||").map(|alternative| {
            let mut words = alternative.split([' ', ',']).filter(|word| !word.is_empty()).peekable();
            let mut bounds = Vec::new();
            while let Some(word) = words.next() {
                let version = word.trim_start_matches(['<', '>', '=', '~', '^']);
                let operator = match &word[..word.len() - version.len()] {
                    "" if words.peek() == Some(&"-") => ">=",
                    "" if version.starts_with(['*', 'x', 'X']) => "",
                    "" => "=",
                    operator => operator,
                };
                let (operator, version) = match version {
                    "-" => ("<=", words.next()?),
                    "" => (operator, words.next()?),
                    version => (operator, version),
                };
                bounds.push(format!("{operator}{}", version.trim_start_matches('v')));
            }
            bounds.join(",").parse().ok()
        });
        let parsed = alternatives.collect::<Option<_>>();
        parsed.map(Self).ok_or_else(|| format!("{text:?} is not a range such as ^1.2, 1.x or >=1.0.0 <2.0.0"))
    }
}

impl Range {
    /// Of equal versions, `1.2.0` beats `1.2`, which tends to move. A bare number is more often a date or a build.
    pub fn highest<'a>(&self, tags: impl Iterator<Item = &'a str>) -> Option<&'a str> {
        let version = |tag: &str| -> Option<Version> {
            let tag = tag.strip_prefix('v').unwrap_or(tag);
            let (numbers, rest) = tag.split_at(tag.find(['-', '+']).unwrap_or(tag.len()));
            format!("{numbers}{}{rest}", if numbers.matches('.').count() == 1 { ".0" } else { "" }).parse().ok()
        };
        let versions = tags.filter_map(|tag| Some((version(tag)?, tag.len(), tag)));
        versions.filter(|(version, ..)| self.0.iter().any(|one| one.matches(version))).max().map(|(.., tag)| tag)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_mean_what_they_mean_to_helm() {
        let tags =
            ["latest", "20270101", "1.2", "1.2.0", "1.2.3", "v1.10.0", "1.11.0-rc.1", "2.0", "2.1-alpine", "0.9.9"];
        for (range, highest) in [
            ("*", Some("2.0")),
            ("^1.2", Some("v1.10.0")),
            ("1.x", Some("v1.10.0")),
            ("~1.2.0", Some("1.2.3")),
            ("1.2.0", Some("1.2.0")),
            ("v1.2", Some("1.2.3")),
            (">= 1.0.0, < 1.10", Some("1.2.3")),
            (">=1.0.0 <1.2.3", Some("1.2.0")),
            ("0.1 - 1.2", Some("1.2.3")),
            ("0.x || 3.x", Some("0.9.9")),
            (">=1.11.0-0 <2", Some("1.11.0-rc.1")),
            ("^3", None),
        ] {
            assert_eq!(range.parse::<Range>().unwrap().highest(tags.into_iter()), highest, "{range}");
        }
        for bad in ["", "latest", ">=", "1 -", "^1 ||", "!=1.2.3"] {
            assert!(bad.parse::<Range>().is_err(), "{bad}");
        }
    }
}
