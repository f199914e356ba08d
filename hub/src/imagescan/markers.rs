//! Sets the fields that a comment such as `# {"$imagescan": "web:tag"}` marks, and changes no other byte.
//!
//! It goes by lines and not by a parse, so it also works in a chart's templates and in patches within strings.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::bytes::Regex;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    name: String,
    tag: String,
    digest: String,
}

fn expression(text: &str) -> Regex {
    Regex::new(text).expect("a valid expression")
}

pub fn is_tag(tag: &str) -> bool {
    static TAG: LazyLock<Regex> = LazyLock::new(|| expression(r"^(?-u)\w[\w.-]{0,127}$"));
    TAG.is_match(tag.as_bytes())
}

impl Image {
    /// `None` unless the tag and the digest are what the OCI specification allows. They come from a registry, and go into files.
    pub fn new(name: &str, tag: &str, digest: &str) -> Option<Self> {
        static DIGEST: LazyLock<Regex> = LazyLock::new(|| expression("^[a-z0-9]+:[a-f0-9]{32,128}$"));
        let image = Self { name: name.into(), tag: tag.into(), digest: digest.into() };
        (is_tag(tag) && DIGEST.is_match(digest.as_bytes())).then_some(image)
    }

    pub fn tagged(&self) -> String {
        format!("{}:{}", self.name, self.tag)
    }

    fn part(&self, part: Option<&str>) -> Result<String, String> {
        match part {
            None => Ok(self.tagged()),
            Some("name") => Ok(self.name.clone()),
            Some("tag") => Ok(self.tag.clone()),
            Some("digest") => Ok(format!("{}@{}", self.tagged(), self.digest)),
            Some(other) => Err(format!("a marker ends in :name, :tag or :digest, not :{other}")),
        }
    }
}

/// Each marked field by its marker's name, and whether it has changed.
type Marks = Vec<(String, bool)>;

/// An error has its line.
pub fn rewrite(file: &[u8], images: &BTreeMap<String, Image>) -> Result<(Vec<u8>, Marks), (usize, String)> {
    static MARKER: LazyLock<Regex> =
        LazyLock::new(|| expression(r#"[ \t]#\s*\{\s*"\$imagescan"\s*:\s*"([^":]+)(?::([^"]*))?"\s*\}\s*$"#));
    // Up to the value: indentation, dashes, a key, an anchor or a tag.
    static FIELD: LazyLock<Regex> = LazyLock::new(|| {
        expression(
            r#"^(?-u)(?:\xEF\xBB\xBF)?\s*(?:-\s+)*(?:[^\s#][^#]*?:\s+)?(?:[&!]\S+\s+)*("[^"]*"|'[^']*'|\w(?:[\w./@:+-]*[\w./@+-])?)\s*$"#,
        )
    });
    let (mut rewritten, mut marks) = (Vec::with_capacity(file.len()), Marks::new());
    for (index, line) in file.split_inclusive(|byte| *byte == b'\n').enumerate() {
        let words = |found: regex::bytes::Match| String::from_utf8_lossy(found.as_bytes()).into_owned();
        let marker = MARKER.captures(line).filter(|_| !line.trim_ascii_start().starts_with(b"#"));
        let marker = marker.and_then(|it| Some((it.get(0)?.start(), words(it.get(1)?), it.get(2).map(words))));
        let Some(((end, name, part), image)) = marker.and_then(|it| images.get(&it.1).map(|image| (it, image))) else {
            rewritten.extend_from_slice(line);
            continue;
        };
        let value = image.part(part.as_deref()).map_err(|cause| (index + 1, cause))?;
        let old = FIELD.captures(&line[..end]).and_then(|field| field.get(1));
        let old = old.ok_or_else(|| (index + 1, "a marker must follow one value, such as `tag: \"\"`".into()))?;
        let new = match old.as_bytes()[0] {
            quote @ (b'"' | b'\'') => format!("{0}{value}{0}", char::from(quote)),
            _ if is_text_when_plain(&value) => value,
            _ => format!("\"{value}\""),
        };
        marks.push((name, new.as_bytes() != old.as_bytes()));
        rewritten.extend([&line[..old.start()], new.as_bytes(), &line[old.end()..]].concat());
    }
    Ok((rewritten, marks))
}

/// Without quotes, `1.10` would be the number 1.1.
fn is_text_when_plain(value: &str) -> bool {
    fairlead_render::yaml::read::<Value>("", value.as_bytes()).is_ok_and(|read| read.is_some_and(|read| read == value))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};

    const DIGEST: &str = "sha256:0123456789abcdef0123456789abcdef";

    fn rewritten(file: &[u8], tag: &str) -> Result<Vec<u8>, (usize, String)> {
        rewrite(file, &[("web".into(), Image::new("r.test:5000/web", tag, DIGEST).unwrap())].into())
            .map(|(file, _)| file)
    }

    #[test]
    fn each_marker_sets_its_part_in_the_style_of_its_line() {
        for (before, marker, after) in [
            ("image: old:1", "web", "image: r.test:5000/web:1.10".to_owned()),
            ("  - image:   'old'  ", "web:name", "  - image:   'r.test:5000/web'  ".into()),
            ("\"a: b\": &x old", "web:digest", format!("\"a: b\": &x r.test:5000/web:1.10@{DIGEST}")),
            ("\u{feff}tag: 1.9", "web:tag", "\u{feff}tag: \"1.10\"".into()),
            ("- \"\"", "web:tag", "- \"1.10\"".into()),
            ("image: old", "other", "image: old".into()),
            ("  # image: old", "web", "  # image: old".into()),
        ] {
            let line = |field: &str| format!("{field} # {{\"$imagescan\": \"{marker}\"}}\r\nnext: 1");
            assert_eq!(String::from_utf8(rewritten(line(before).as_bytes(), "1.10").unwrap()).unwrap(), line(&after));
        }
    }

    #[test]
    fn a_marker_that_cannot_be_followed_is_an_error_with_its_line_and_a_registry_cannot_inject_text() {
        for (field, marker) in
            [("image:", "web"), ("image: {{ .Values.a }}", "web"), ("args: [a, b]", "web"), ("a: b", "web:sha")]
        {
            let file = format!("a: 1\n{field} # {{\"$imagescan\": \"{marker}\"}}\n");
            assert_eq!(rewritten(file.as_bytes(), "1").unwrap_err().0, 2, "{field}");
        }
        assert!(Image::new("a", "1\nkind: Secret", DIGEST).is_none() && Image::new("a", "1", "sha256:\"").is_none());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_tag_reads_back_as_itself_and_no_other_byte_changes(tag in "[0-9a-z_][0-9a-z.-]{0,5}|true|null|0x1f", rest: Vec<u8>) {
            let file = [b"tag: old # {\"$imagescan\": \"web:tag\"}\n", &rest[..]].concat();
            let once = rewritten(&file, &tag).unwrap();
            let line = once.strip_suffix(&rest[..]).unwrap();
            prop_assert_eq!(fairlead_render::yaml::read::<Value>("", line).unwrap(), Some(serde_json::json!({"tag": tag})));
            prop_assert_eq!(rewritten(&once, &tag).unwrap(), once);
        }
    }
}
