//! A plan in words, for a terminal and for a pull request.

use fairlead_shared::text::count;

use super::{
    Effect, Group, Plan,
    compare::{Action, Change},
};
use crate::{
    output::{self, Page, Tone},
    presence::Stale,
};

pub const OWN_RENDER: &str =
    "A chart reads its cluster or has random values. Here it saw an empty cluster, so the hub's render may differ.";
pub const EARLIER_PRUNING: &str =
    "What an earlier revision dropped, and `hubctl status` lists as to be pruned, goes too once this one is Ready.";
pub const GROUP_MISSING: &str = "Nothing changes on the clusters of a ClusterGroup that is missing.";
pub const MAY_STAY: &str =
    "An agent also keeps what owns a volume claim, and what someone has marked to be kept on the cluster.";
pub const OTHERS_UNREAD: &str = "What other Bundles ship has not been read. An object that one of them ships stays.";

/// Of groups, and of created objects in one. Nothing that is deleted or updated is left out of a group.
const SHOWN: usize = 10;
/// A comment on GitHub may have 65,536 characters.
const MARKDOWN_BYTES: usize = 60_000;

impl Plan {
    fn title(&self) -> String {
        let parts =
            [Effect::Gains, Effect::Changes, Effect::Loses, Effect::Fails].map(|effect| (self.count(effect), effect));
        let parts =
            parts.iter().filter(|(clusters, _)| *clusters > 0).map(|(clusters, effect)| effect.words(*clusters));
        let same =
            (!self.unchanged.is_empty()).then(|| format!("unchanged on {}", count(self.unchanged.len(), "cluster")));
        let parts: Vec<_> = parts.chain(same).collect();
        format!(
            "Bundle {}: {}",
            self.bundle,
            if parts.is_empty() { "no cluster is a target".into() } else { parts.join(", ") }
        )
    }

    /// Every group that loses anything, however many there are.
    fn shown(&self) -> (Vec<&Group>, Vec<String>) {
        let loses = |group: &Group| group.changes.iter().any(|change| change.action == Action::Delete);
        let (shown, rest): (Vec<_>, Vec<_>) =
            self.groups.iter().enumerate().partition(|(index, it)| *index < SHOWN || loses(it));
        let rest = (!rest.is_empty())
            .then(|| format!("{} with no deletion are in -o json.", count(rest.len(), "more outcome")));
        let settings =
            (!self.settings.is_empty()).then(|| format!("Also changed in its spec: {}.", self.settings.join(", ")));
        let notes = rest.into_iter().chain(settings).chain(self.notes.iter().map(ToString::to_string));
        (shown.into_iter().map(|(_, group)| group).collect(), notes.collect())
    }

    pub fn page(&self) -> Page {
        let (mut page, (groups, notes)) = (Page::default(), self.shown());
        page.line(Tone::Strong, 0, &self.title());
        for group in groups {
            page.gap().line(Tone::Strong, 0, &group.title());
            group.error.iter().flat_map(|error| error.lines()).for_each(|line| _ = page.line(Tone::Bad, 2, line));
            group.lines().iter().for_each(|(tone, line)| _ = page.verbatim(*tone, 2, line));
        }
        notes.iter().for_each(|note| _ = page.gap().line(Tone::Faint, 0, note));
        page
    }

    /// Whatever comes from files or clusters, other than checked names, is inside a fence that it cannot close.
    pub fn markdown(&self, stale: Option<&Stale>) -> String {
        let (mut text, (groups, mut notes)) = (format!("### {}\n", self.title()), self.shown());
        if let Some(stale) = stale {
            text += &format!("\n```\n{}\n```\n", output::one_line(&stale.message).replace('`', "'"));
        }
        for group in groups {
            let lines = group.error.iter().cloned().chain(group.lines().into_iter().map(|(_, line)| line));
            let body = output::inert(&lines.collect::<Vec<_>>().join("\n"));
            let fence = "`".repeat(body.split(|c| c != '`').map(str::len).max().unwrap_or_default().max(2) + 1);
            let room = MARKDOWN_BYTES.saturating_sub(text.len());
            let is_cut = body.len() > room;
            text += &format!(
                "\n**{}**\n\n{fence}diff\n{}\n{fence}\n",
                group.title(),
                fairlead_shared::text::cut(body, room)
            );
            if is_cut {
                notes.insert(0, "**This is cut short.** Run `hubctl plan` to see all of it.".into());
                break;
            }
        }
        notes.iter().fold(text, |text, note| format!("{text}\n{note}\n"))
    }
}

impl Effect {
    fn words(self, clusters: usize) -> String {
        let verb = match self {
            Self::Fails => "does not render for",
            Self::Loses => "leaves",
            Self::Changes => "changes on",
            Self::Gains => "comes to",
        };
        format!("{verb} {}", count(clusters, "cluster"))
    }
}

impl Group {
    fn title(&self) -> String {
        format!("It {}: {}", self.effect.words(self.clusters.len()), output::some(&self.clusters))
    }

    fn lines(&self) -> Vec<(Tone, String)> {
        let created = self.changes.iter().filter(|change| change.action == Action::Create).count();
        let hidden = if created > 2 * SHOWN { created - SHOWN } else { 0 };
        let shown = self.changes[..self.changes.len() - hidden].iter().flat_map(lines);
        shown.chain((hidden > 0).then(|| (Tone::Good, format!("+ and {hidden} more")))).collect()
    }
}

/// With the signs of a diff in the first column, which is where Markdown's colours look.
fn lines(Change { action, what, detail }: &Change) -> Vec<(Tone, String)> {
    let of_diff = |line: &str| match line.split_at_checked(1).unwrap_or_default() {
        ("+", rest) => (Tone::Good, format!("+     {rest}")),
        ("-", rest) => (Tone::Bad, format!("-     {rest}")),
        ("@", _) => (Tone::Faint, "      ...".into()),
        (_, rest) => (Tone::Plain, format!("      {rest}")),
    };
    match action {
        Action::Create => vec![(Tone::Good, format!("+ create {what}"))],
        Action::Delete if detail.is_empty() => vec![(Tone::Bad, format!("- delete {what}"))],
        Action::Delete => vec![(Tone::Bad, format!("- delete {what}: {detail}"))],
        Action::Keep => vec![(Tone::Doubtful, format!("= keep {what}: {detail}"))],
        Action::Update => {
            let diff = detail.lines().skip_while(|line| line.starts_with('@')).map(of_diff);
            [(Tone::Busy, format!("~ update {what}"))].into_iter().chain(diff).collect()
        }
    }
}
