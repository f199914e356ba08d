//! Tables and lines for a person. On a terminal they have colour and fit its width. In a pipe no line is broken.

use std::io::{IsTerminal, stdout};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use textwrap::core::display_width;

use super::inert;

const GAP: usize = 2;
/// With less room than this, the last column goes below its row.
const NARROWEST: usize = 28;

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Busy,
    Doubtful,
    Bad,
}

impl Tone {
    /// Of the word for a state.
    pub fn of(state: &str) -> Self {
        match state {
            "Ready" | "Good" | "Valid" | "Online" | "ok" => Self::Good,
            "Progressing" | "RollingOut" | "Syncing" | "Removing" | "Deleted" | "Unscheduled" => Self::Busy,
            "Pending" | "Drifted" | "Paused" | "Braked" | "NoTargets" | "NoMatch" | "Undone" | "warning" => {
                Self::Doubtful
            }
            "Offline" | "Superseded" | "Used" | "Expired" | "skipped" => Self::Faint,
            _ => Self::Bad,
        }
    }

    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Faint => Style::new().dimmed(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Busy => AnsiColor::Cyan.on_default(),
            Self::Doubtful => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default().bold(),
        }
    }
}

/// Whatever goes in is made inert.
pub struct Page {
    text: String,
    width: usize,
    has_colour: bool,
}

impl Default for Page {
    fn default() -> Self {
        let given = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
        let width = given.or_else(|| stdout().is_terminal().then(textwrap::termwidth)).filter(|width| *width > 0);
        let has_colour = AutoStream::choice(&stdout()) != ColorChoice::Never;
        Self { text: String::new(), width: width.unwrap_or(usize::MAX), has_colour }
    }
}

impl From<Page> for String {
    fn from(page: Page) -> Self {
        page.text
    }
}

pub fn one_line(text: &str) -> String {
    inert(&text.replace('\n', " "))
}

impl Page {
    pub fn of(text: &str) -> Self {
        let mut page = Self::default();
        page.line(Tone::Plain, 0, text);
        page
    }

    /// One table, or `empty` if it has no rows.
    pub fn list(header: &[&str], rows: impl Iterator<Item = Vec<String>>, empty: &str) -> Self {
        let (mut page, mut rows) = (Self::default(), rows.peekable());
        if rows.peek().is_some() {
            page.table(header, rows)
        } else {
            page.line(Tone::Plain, 0, empty)
        };
        page
    }

    fn paint(&self, tone: Tone, text: &str) -> String {
        let style = if self.has_colour && !text.is_empty() { tone.style() } else { Style::new() };
        format!("{style}{text}{style:#}")
    }

    /// Starts a paragraph.
    pub fn gap(&mut self) -> &mut Self {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
        self
    }

    pub fn line(&mut self, tone: Tone, indent: usize, text: &str) -> &mut Self {
        let (text, margin) = (one_line(text), " ".repeat(indent));
        let options = wrapping(self.width).initial_indent(&margin).subsequent_indent(&margin);
        for line in textwrap::wrap(&text, options) {
            self.text += &(self.paint(tone, &line) + "\n");
        }
        self
    }

    /// Never broken, for a command or a line of a diff.
    pub fn verbatim(&mut self, tone: Tone, indent: usize, text: &str) -> &mut Self {
        self.text += &format!("{:indent$}{}\n", "", self.paint(tone, &one_line(text)));
        self
    }

    /// Columns as kubectl lays them out, of which the last is wrapped. One that holds states has their colours.
    pub fn table(&mut self, header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> &mut Self {
        let rows = [header.iter().map(ToString::to_string).collect()].into_iter().chain(rows);
        let rows: Vec<Vec<_>> = rows.map(|row| row.iter().map(|cell| one_line(cell)).collect()).collect();
        let width_of = |column: usize| rows.iter().map(|row| display_width(&row[column])).max().unwrap_or_default();
        let widths: Vec<_> = (0..header.len() - 1).map(|column| width_of(column) + GAP).collect();
        let fixed: usize = widths.iter().sum();
        let is_below = self.width.saturating_sub(fixed) < NARROWEST.min(width_of(widths.len()));
        let margin = if is_below { 2 * GAP } else { fixed };
        self.gap();
        for (index, row) in rows.iter().enumerate() {
            let tone = |column: usize| match header[column] {
                _ if index == 0 => Tone::Strong,
                "STATE" | "OUTCOME" | "RESULT" => Tone::of(&row[column]),
                _ => Tone::Plain,
            };
            let padded = |(column, width): (usize, &usize)| {
                self.paint(tone(column), &row[column]) + &" ".repeat(width - display_width(&row[column]))
            };
            let mut lead: String = widths.iter().enumerate().map(padded).collect();
            let last = Some(&row[widths.len()]).filter(|last| !(last.is_empty() || is_below && index == 0));
            if is_below || last.is_none() {
                self.text += &format!("{}\n", lead.trim_end());
                lead = " ".repeat(margin);
            }
            for piece in last.iter().flat_map(|last| textwrap::wrap(last, wrapping(self.width.saturating_sub(margin))))
            {
                self.text += &format!("{lead}{}\n", self.paint(tone(widths.len()), &piece));
                lead = " ".repeat(margin);
            }
        }
        self
    }

    pub fn show(self) -> anyhow::Result<()> {
        super::print(&self.text)
    }
}

/// Names have hyphens, and should stay whole.
fn wrapping<'a>(width: usize) -> textwrap::Options<'a> {
    textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(width: usize, row: [&str; 2]) -> String {
        let mut page = Page { text: String::new(), width, has_colour: false };
        page.table(&["A", "B"], [row.map(String::from).to_vec()].into_iter());
        page.into()
    }

    #[test]
    fn text_from_a_cluster_cannot_steer_the_terminal_or_forge_a_row() {
        assert_eq!(table(80, ["a", "\u{1b}[2Jx\ry\nz\u{202e}"]), "A  B\na  \\u{1b}[2Jx\\ry z\\u{202e}\n");
    }

    #[test]
    fn a_table_fits_whatever_the_length_of_its_names_and_messages() {
        for name in [1, 40, 63] {
            let table = table(80, [&"n".repeat(name), &format!("{} 語{}", "word ".repeat(30), "x".repeat(200))]);
            assert!(table.lines().all(|line| display_width(line) <= 80), "{table}");
            assert_eq!(table.matches('x').count(), 200);
        }
    }
}
