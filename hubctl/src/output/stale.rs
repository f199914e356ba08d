//! The mark on a state that no hub is keeping true.

use std::io::{IsTerminal, stderr, stdout};

use serde::Serialize;

use super::{Data, Page, Tone, tell};
use crate::presence::Stale;

/// The top of a page with more lines than this may have left the screen.
const SCREEN: usize = 20;

#[derive(Serialize)]
struct Marked<'a, M> {
    #[serde(flatten)]
    model: &'a M,
    #[serde(skip_serializing_if = "Option::is_none")]
    stale: Option<&'a Stale>,
}

/// As [`present`](super::present), for a model that is a struct. It gains the field `stale` if it is that.
pub fn present_state<M: Serialize>(
    format: Option<Data>,
    model: &M,
    stale: Option<&Stale>,
    page: impl FnOnce(&M) -> Page,
) -> anyhow::Result<String> {
    let Some(format) = format else { return Ok(page(model).marked(stale).into()) };
    warn(stale);
    format.write(&Marked { model, stale })
}

/// For output that has no room for the mark, such as a list in JSON.
pub fn warn(stale: Option<&Stale>) {
    if let Some(stale) = stale {
        tell(&stale.message);
    }
}

impl Page {
    /// Begins with why it is stale, and has no colour that would say that all is well.
    pub fn marked(self, stale: Option<&Stale>) -> Self {
        let Some(stale) = stale else { return self };
        // A filter such as grep would drop the mark.
        if !stdout().is_terminal() && stderr().is_terminal() {
            tell(&stale.message);
        }
        let plain = anstream::adapter::strip_str(&String::from(self)).to_string();
        let mut page = Self::default();
        page.line(Tone::Bad, 0, &stale.message).gap();
        for line in plain.lines() {
            page.verbatim(Tone::Plain, 0, line);
        }
        if plain.lines().count() > SCREEN {
            page.gap().line(Tone::Bad, 0, &stale.message);
        }
        page
    }
}
