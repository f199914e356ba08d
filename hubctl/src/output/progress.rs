//! How a wait stands: one live line on a terminal, and else a line for each piece of news.

use std::{fmt, time::Duration};

use fairlead_shared::api::Counts;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{inert, tell};

pub struct Progress {
    standing: String,
    bar: ProgressBar,
}

impl Progress {
    /// `standing` is for when no news comes at all.
    pub fn new(standing: &str) -> Self {
        let style =
            ProgressStyle::with_template("{spinner} {elapsed:>3} [{bar:20}] {wide_msg}").expect("a valid template");
        let bar = ProgressBar::new(1).with_style(style.progress_chars("=> ")).with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(120));
        Self { standing: standing.into(), bar }
    }

    pub fn set(&mut self, now: String) {
        if self.standing != now && self.bar.is_hidden() {
            tell(&now);
        }
        self.bar.set_message(inert(&now.replace('\n', " ")));
        self.standing = now;
    }

    pub fn count(&mut self, counts: &Counts, message: &str) {
        self.bar.set_length(counts.targeted.into());
        self.bar.set_position(counts.ready.into());
        self.set(format!("{} Ready; {message}", counts.fraction()));
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.standing.fmt(f)
    }
}
