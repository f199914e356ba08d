//! Results go to standard output, and everything said about them to standard error.
//!
//! Much of the text comes from clusters, so control characters are shown as escapes and never reach the terminal.

use std::io::{self, Write};

use comfy_table::{ContentArrangement, Table, presets};
use fairlead_render::yaml;
use serde::Serialize;

/// Text that a program will read, as it is.
pub fn print(text: &str) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    Ok(stdout.flush()?)
}

/// A line for a person, on standard output.
pub fn say(text: &str) -> anyhow::Result<()> {
    print(&format!("{}\n", inert(text)))
}

/// A line for a person, on standard error.
pub fn tell(text: &str) {
    let _ = writeln!(io::stderr(), "{}", inert(text));
}

/// Says how a wait stands, if that is news.
pub fn progress(standing: &mut String, now: String) {
    if *standing != now {
        tell(&now);
        *standing = now;
    }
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
            Self::Json => serde_json::to_string_pretty(model)? + "\n",
            Self::Yaml => format!("---\n{}", yaml::write(model)),
        })
    }
}

/// Whether whoever reads our output has had enough, as `head` does.
pub fn is_closed(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// A word of any text, for a command that someone will paste.
pub fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "=./_-".contains(c)) && !word.starts_with('-');
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

fn inert(text: &str) -> String {
    let escape = |c: char| if c.is_control() && c != '\n' { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect()
}

/// A stream of YAML documents, each after its comment.
pub fn documents(documents: impl Iterator<Item = (Option<String>, impl Serialize)>) -> anyhow::Result<()> {
    let one = |(comment, document): (Option<String>, _)| {
        let comment = comment.map(|comment| format!("# {}\n", comment.escape_debug())).unwrap_or_default();
        format!("---\n{comment}{}\n", yaml::write(&document).strip_suffix('\n').unwrap_or_default())
    };
    print(&documents.map(one).collect::<String>())
}

/// Columns as kubectl lays them out. On a terminal, long cells wrap to fit it.
pub fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic).set_header(header);
    table.add_rows(rows.map(|row| row.iter().map(|cell| inert(&cell.replace('\n', " "))).collect::<Vec<_>>()));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_a_cluster_cannot_steer_the_terminal_or_forge_a_row() {
        let table = table(&["A"], [vec!["\u{1b}[2Jx\ry\nz".to_owned()]].into_iter());
        assert_eq!(table, "A\n\\u{1b}[2Jx\\ry z");
    }
}
