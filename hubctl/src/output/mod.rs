//! Results go to standard output, and everything said about them to standard error.
//!
//! Much of the text comes from clusters, so control characters are shown as escapes and never reach the terminal.

mod page;
mod progress;
mod stale;

use std::{
    io::{self, Write},
    time::Duration,
};

use fairlead_render::yaml;
use fairlead_shared::api::Listing;
use jiff::Timestamp;
use serde::Serialize;

pub use self::{
    page::{Page, Tone, one_line},
    progress::Progress,
    stale::{present_state, warn},
};

/// Text that a program will read, as it is. A reader that has had enough, as `head` does, changes no exit code.
pub fn print(text: &str) -> anyhow::Result<()> {
    is_read(text).map(drop)
}

/// As [`print`], and false once nobody reads.
pub fn is_read(text: &str) -> anyhow::Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}

/// A line for a person, on standard output.
pub fn say(text: &str) -> anyhow::Result<()> {
    print(&format!("{}\n", inert(text)))
}

/// A line for a person, on standard error.
pub fn tell(text: &str) {
    let _ = writeln!(io::stderr(), "{}", inert(text));
}

/// The forms for programs.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Data {
    Json,
    Yaml,
}

impl Data {
    pub fn write(self, model: &impl Serialize) -> anyhow::Result<String> {
        Ok(match self {
            Self::Json => {
                escaped(&(serde_json::to_string_pretty(model)? + "\n"), |c| format!("\\u{:04x}", u32::from(c)))
            }
            Self::Yaml => format!("---\n{}", yaml::write(model)),
        })
    }
}

/// A model for a program if a format is given, and else its page for a person.
pub fn present<M: Serialize>(format: Option<Data>, model: &M, page: impl FnOnce(&M) -> Page) -> anyhow::Result<String> {
    format.map_or_else(|| Ok(page(model).into()), |format| format.write(model))
}

/// A word of any text, for a command that someone will paste.
pub fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "=./_-".contains(c)) && !word.starts_with('-');
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// With escapes for what could steer a terminal, or turn the direction of the text after it.
pub fn inert(text: &str) -> String {
    escaped(text, |c| c.escape_default().to_string())
}

fn escaped(text: &str, escape: impl Fn(char) -> String) -> String {
    let steers =
        |c: char| c.is_control() && c != '\n' || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut inert = String::with_capacity(text.len());
    text.chars().for_each(|c| if steers(c) { inert += &escape(c) } else { inert.push(c) });
    inert
}

/// `a, b, c and 7 more`
pub fn some(names: &[impl ToString]) -> String {
    let shown = if names.len() > 4 { 3 } else { names.len() };
    let first = names[..shown].iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if shown == names.len() { first } else { format!("{first} and {} more", names.len() - shown) }
}

/// One line for each that is listed, and one for the rest.
pub fn lines<T>(listing: &Listing<T>, line: impl Fn(&T) -> String) -> Vec<String> {
    listing.first.iter().map(line).chain(listing.rest().map(|rest| format!("and {rest} more"))).collect()
}

pub fn age(time: Timestamp) -> String {
    length(Timestamp::now().duration_since(time).try_into().unwrap_or_default())
}

/// In its largest unit, as `3h`.
pub fn length(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let (length, unit) = [(86_400, 'd'), (3600, 'h'), (60, 'm')]
        .into_iter()
        .find(|(length, _)| seconds >= 2 * length)
        .unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length)
}

/// A stream of YAML documents, each after its comment.
pub fn documents(documents: impl Iterator<Item = (Option<String>, impl Serialize)>) -> anyhow::Result<()> {
    let one = |(comment, document): (Option<String>, _)| {
        let comment = comment.map(|comment| format!("# {}\n", comment.escape_debug())).unwrap_or_default();
        format!("---\n{comment}{}", yaml::write(&document))
    };
    print(&documents.map(one).collect::<String>())
}
