//! `hubctl status`: the fleet, a Bundle, a cluster, or a Bundle on a cluster.

mod pages;

use std::{
    io::{IsTerminal, stdout},
    time::Duration,
};

use anyhow::Context;
use fairlead_shared::{
    api::{Bundle, Cluster, Selector, State, Work},
    kube::Typed,
    name::{BundleName, ClusterName},
    schedule::View,
};
use serde::Serialize;

use crate::{
    connect::{Hub, explain},
    fleet::{
        Fleet, Member, Mirror, Scope,
        kept::Kept,
        summary::{Standing, Summary},
    },
    labels,
    output::{self, Data},
};

/// A rollout changes many things at once, and nobody reads faster than this.
const REFRESH: Duration = Duration::from_millis(500);
/// Beyond this, the overview reads no Work unless it is asked to, and so stays as quick in a fleet of any size.
const MOST_WORKS: usize = 500;
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  hubctl status\n  hubctl status shop --watch\n  hubctl status --cluster edge-1\n  \
                        hubctl status shop --cluster edge-1\n  hubctl status -l env=prod --state failed,drifted"
)]
pub struct Options {
    /// The Bundle to show cluster by cluster
    bundle: Option<BundleName>,
    #[command(flatten)]
    clusters: Clusters,
    /// Only what is in one of these states on some cluster
    #[arg(long, value_parser = state, value_delimiter = ',')]
    state: Vec<State>,
    /// Give every Bundle or cluster a row of its own
    #[arg(short, long)]
    all: bool,
    /// Another form than the short table. All of them leave nothing out
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// Show it again whenever it changes
    #[arg(short, long)]
    watch: bool,
}

#[derive(clap::Args)]
pub struct Clusters {
    /// Only this cluster
    #[arg(long, value_name = "NAME")]
    pub cluster: Option<ClusterName>,
    /// Only the clusters with these labels
    #[arg(short = 'l', long, value_parser = labels::selector, conflicts_with = "cluster")]
    selector: Option<Selector>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Wide,
}

#[derive(Serialize)]
struct Detail {
    #[serde(flatten)]
    summary: Summary,
    placements: Vec<Standing>,
}

#[derive(Serialize)]
struct OnCluster<'a> {
    cluster: &'a ClusterName,
    online: bool,
    placements: Vec<Standing>,
}

fn state(word: &str) -> Result<State, String> {
    let all = State::BY_URGENCY;
    let known = all.into_iter().find(|state| state.to_string().eq_ignore_ascii_case(word));
    known.ok_or_else(|| format!("give any of {}", all.map(|state| state.to_string()).join(", ")))
}

impl Format {
    pub fn data(self) -> Option<Data> {
        match self {
            Self::Json => Some(Data::Json),
            Self::Yaml => Some(Data::Yaml),
            Self::Wide => None,
        }
    }
}

impl Clusters {
    pub fn among<'a>(&self, hub: &Hub, fleet: &'a Fleet) -> anyhow::Result<Vec<Member<'a>>> {
        let Some(name) = &self.cluster else { return Ok(fleet.members(self.selector.as_ref())) };
        Ok(vec![fleet.member(name).with_context(|| hub.missing::<Cluster>(name))?])
    }
}

pub async fn run(options: Options, hub: &Hub) -> anyhow::Result<()> {
    let scope = match (&options.bundle, &options.clusters) {
        (None, Clusters { cluster: None, selector: None }) => scope_of_overview(&options, hub).await?,
        (bundle, clusters) => Scope::of(hub, bundle.as_ref(), clusters.cluster.as_ref()).await?,
    };
    let count = async || match scope {
        Scope::Glance | Scope::Works => {
            hub.kube.count(&Cluster::collection(&hub.workspace)).await.map(Some).map_err(explain)
        }
        _ => Ok(None),
    };
    if !options.watch {
        let (fleet, clusters) = tokio::try_join!(Mirror::load(hub, &scope), count())?;
        return output::print(&view(&options, hub, &scope, &fleet, clusters)?);
    }
    let (mirror, is_page) = (Mirror::default(), options.output.and_then(Format::data).is_none());
    let refresh = async {
        let (mut fleet, mut shown, mut clusters) = (mirror.subscribe().await, String::new(), None);
        loop {
            clusters = count().await.unwrap_or(clusters);
            let mut now = view(&options, hub, &scope, &fleet.borrow_and_update(), clusters)?;
            now.extend(
                fleet
                    .borrow()
                    .troubles
                    .values()
                    .take(is_page.into())
                    .map(|it| format!("\nOut of date: {}\n", output::inert(it))),
            );
            if now != shown {
                let between = if stdout().is_terminal() {
                    CLEAR_SCREEN
                } else if shown.is_empty() {
                    ""
                } else {
                    "\n"
                };
                if !output::is_read(&[if is_page { between } else { "" }, &now].concat())? {
                    return Ok(());
                }
                shown = now;
            }
            tokio::time::sleep(REFRESH).await;
            fleet.changed().await?;
        }
    };
    tokio::select! { failed = refresh => failed, failed = mirror.follow(hub, &scope) => failed }
}

/// Only a Work says what has been kept.
async fn scope_of_overview(options: &Options, hub: &Hub) -> anyhow::Result<Scope> {
    if options.all || hub.kube.count(&Work::collection(&hub.workspace)).await.map_err(explain)? <= MOST_WORKS {
        Ok(Scope::Works)
    } else {
        Ok(Scope::Glance)
    }
}

/// `clusters` is how many there are, if the fleet has been read without them.
fn view(options: &Options, hub: &Hub, scope: &Scope, fleet: &Fleet, clusters: Option<usize>) -> anyhow::Result<String> {
    let (format, members) = (options.output.and_then(Format::data), options.clusters.among(hub, fleet)?);
    let layout = pages::Layout {
        all: options.all || options.output.is_some(),
        wide: options.output.is_some(),
        knows_kept: !matches!(scope, Scope::Glance),
    };
    let wants = |has: &dyn Fn(State) -> bool| options.state.is_empty() || options.state.iter().any(|state| has(*state));
    let standings = |subjects: &[_]| {
        let mut all = fleet.standings(subjects, &members);
        all.retain(|standing| wants(&|state| state == standing.report.state));
        all
    };
    let stale = fleet.stale(options.bundle.as_ref());
    let stale = stale.as_ref();
    let kept = |is_shown: &dyn Fn(&BundleName) -> bool| match clusters {
        Some(_) => Kept::of(fleet.works.values().filter(|work| is_shown(&work.spec.bundle))),
        None => Kept::of(members.iter().flat_map(|it| fleet.works_on(&it.name)).filter(|it| is_shown(&it.spec.bundle))),
    };
    let summary = |name| fleet.summary(name).with_context(|| hub.missing::<Bundle>(name));
    match (&options.bundle, &options.clusters.cluster) {
        (None, None) => {
            let one = |it: &crate::fleet::Subject| {
                if clusters.is_some() { fleet.summary(&it.name) } else { fleet.summary_among(it, &members) }
            };
            let is_wanted = |it: &Summary| wants(&|state| it.clusters.of(state) > 0 || it.rank().0 == state.urgency());
            let bundles = fleet.subjects().iter().filter_map(one).filter(is_wanted).collect();
            let mut overview = fleet.overview(clusters.unwrap_or(members.len()), bundles);
            let is_filtered = clusters.is_none() || !options.state.is_empty();
            overview.git_repos.retain(|_| !is_filtered);
            overview.kept = kept(&|name| overview.bundles.iter().any(|bundle| bundle.name == *name));
            output::present_state(format, &overview, stale, |overview| {
                layout.overview(overview, &hub.workspace, is_filtered)
            })
        }
        (Some(name), None) => {
            let subject = fleet.subject(name);
            let mut summary = summary(name)?;
            if options.clusters.selector.is_some() {
                let among = fleet.summary_among(&subject, &members);
                summary = among.with_context(|| format!("no cluster with these labels has Bundle {name}"))?;
            }
            let detail = Detail { summary, placements: standings(&[subject]) };
            output::present_state(format, &detail, stale, |detail| {
                layout.bundle(&detail.summary, &detail.placements, &kept(&|bundle| bundle == name))
            })
        }
        (None, Some(cluster)) => {
            let model = OnCluster {
                cluster,
                online: members[0].cluster.offline().is_none(),
                placements: standings(&fleet.subjects()),
            };
            let counts = fleet.standings(&fleet.subjects(), &members).iter().map(|it| it.report.state).collect();
            output::present_state(format, &model, stale, |model| {
                layout.cluster(&members[0], &counts, &model.placements, &kept(&|_| true))
            })
        }
        (Some(name), Some(cluster)) => {
            let subject = fleet.subject(name);
            let why = fleet.why(&subject, &members[0]).with_context(|| hub.missing::<Bundle>(name))?;
            let detail = Detail { summary: summary(name)?, placements: standings(&[subject]) };
            output::present_state(format, &detail, stale, |it| {
                pages::placement(&format!("{name} on {cluster}"), &why, it.placements.first())
            })
        }
    }
}
