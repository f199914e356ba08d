//! `hubctl drift`.

use anyhow::ensure;
use fairlead_shared::{
    api::{Bundle, Drift},
    name::BundleName,
    text::count,
};

use crate::{
    connect::Hub,
    exit,
    fleet::{
        Mirror, Scope,
        drift::{Course, Findings, authorship},
    },
    output::{self, Data, Page, Tone},
    status::Clusters,
};

const SHOWN: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  hubctl drift\n  hubctl drift shop -l env=prod --exit-code")]
pub struct Options {
    /// [default: every Bundle]
    bundle: Option<BundleName>,
    #[command(flatten)]
    clusters: Clusters,
    /// Show every difference and name every cluster
    #[arg(short, long)]
    all: bool,
    /// End with 3 if anything differs now, or has not been compared
    #[arg(long)]
    exit_code: bool,
    /// Another form than words
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Data>,
}

pub async fn run(options: Options, hub: &Hub) -> anyhow::Result<()> {
    let bundle = options.bundle.as_ref();
    let fleet = Mirror::load(hub, &Scope::of(hub, bundle, options.clusters.cluster.as_ref()).await?).await?;
    if let Some(name) = bundle {
        ensure!(fleet.summary(name).is_some(), hub.missing::<Bundle>(name));
    }
    let found = fleet.drift(bundle, &options.clusters.among(hub, &fleet)?);
    let stale = fleet.stale(bundle);
    output::print(&output::present_state(options.output, &found, stale.as_ref(), |found| page(found, options.all))?)?;
    exit::found_if(options.exit_code && (differs(&found) || stale.is_some()))
}

fn differs(found: &Findings) -> bool {
    found.unlisted > 0
        || found.is_nothing_compared
        || !found.unknown.is_empty()
        || found.findings.iter().any(|finding| finding.course != Course::Repaired)
}

fn page(found: &Findings, shows_all: bool) -> Page {
    let mut page = if differs(found) { Page::default() } else { Page::of("Nothing differs now.") };
    if found.is_nothing_compared {
        page.line(
            Tone::Doubtful,
            0,
            "Nothing has been compared: no cluster that you chose has a Bundle that you chose.",
        );
    }
    let shown = if shows_all { usize::MAX } else { SHOWN };
    for finding in found.findings.iter().take(shown) {
        let (tone, clusters) =
            (if finding.course == Course::Repaired { Tone::Faint } else { Tone::Doubtful }, &finding.clusters);
        let what = format!("{}: {} {}", finding.bundle, finding.object, finding.course.words());
        page.gap().line(tone, 0, &format!("{what} on {}", count(clusters.len(), "cluster")));
        let names =
            if shows_all { Vec::from_iter(clusters.iter().map(|it| &**it)).join(", ") } else { output::some(clusters) };
        page.line(Tone::Faint, 2, &names);
        if finding.fields.is_empty() {
            page.line(Tone::Plain, 2, &finding.message);
        }
        finding.fields.iter().for_each(|drift| field(&mut page, 2, drift));
    }
    if found.findings.len() > shown {
        page.gap().line(Tone::Faint, 0, &format!("and {} more: --all shows them", found.findings.len() - shown));
    }
    if found.unlisted > 0 {
        page.gap().line(
            Tone::Faint,
            0,
            &format!("{} more fields or objects differ than the agents list.", found.unlisted),
        );
    }
    if !found.unknown.is_empty() {
        let (number, names) = (count(found.unknown.len(), "cluster"), output::some(&found.unknown));
        page.gap().line(Tone::Doubtful, 0, &format!("Not known for {number} with no current report: {names}"));
    }
    page
}

pub fn field(page: &mut Page, indent: usize, drift: &Drift) {
    if drift.path.is_empty() {
        page.line(Tone::Plain, indent, &format!("the object is missing ({})", authorship(drift)));
        return;
    }
    page.line(Tone::Plain, indent, &format!("{} ({})", drift.path, authorship(drift)));
    for (tone, label, value) in [(Tone::Good, "wanted", &drift.wanted), (Tone::Bad, "found ", &drift.found)] {
        page.line(tone, indent + 2, &format!("{label} {}", value.as_deref().unwrap_or("nothing")));
    }
}
