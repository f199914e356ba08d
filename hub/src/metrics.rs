//! What the hub counts. No label holds a name, so the number of series does not grow with the fleet.

use std::{fmt, sync::Arc};

use fairlead_shared::api::{DUPLICATED, READY, SHARD_UNSERVED, SYNCED, State, condition};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use prometheus_client::{
    collector::Collector,
    encoding::DescriptorEncoder,
    metrics::{
        MetricType,
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use tokio::time::Instant;

use crate::app::Hub;

type Labelled = Family<[(&'static str, &'static str); 1], Counter>;

/// The reasons of a Bundle's Ready condition that are told apart. Any other is `NotReady`.
const BUNDLE_STATES: [&str; 8] =
    [READY, "Failed", "RenderFailed", "Halted", "RolledBack", "Braked", SHARD_UNSERVED, "NoTargets"];

pub struct Metrics {
    pub agents: Gauge,
    pub content_bytes: Counter,
    joins: Labelled,
    refusals: Labelled,
    renders: Labelled,
    render_time: Histogram,
    polls: Labelled,
    scans: Labelled,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let (agents, content_bytes, joins, refusals, renders, polls, scans) = Default::default();
        let render_time = Histogram::new(exponential_buckets(0.01, 4.0, 8));
        let metrics = Self { agents, content_bytes, joins, refusals, renders, render_time, polls, scans };
        registry.register("agents", "Agents with a stream to this replica", metrics.agents.clone());
        registry.register("content_sent_bytes", "Content sent to agents", metrics.content_bytes.clone());
        registry.register("render_seconds", "Renders, with their wait for a turn", metrics.render_time.clone());
        let results = &["success", "failure"][..];
        for (name, help, family, (label, values)) in [
            ("joins", "Attempts to join", &metrics.joins, ("result", results)),
            ("renders", "Renders of a Bundle", &metrics.renders, ("result", results)),
            ("git_polls", "Looks at a git repository", &metrics.polls, ("result", results)),
            ("image_scans", "Looks at a registry", &metrics.scans, ("result", results)),
            (
                "refusals",
                "Callers turned away",
                &metrics.refusals,
                ("reason", &["duplicate", "join_rate", "link_rate", "stranger", "unknown"]),
            ),
        ] {
            // A series that starts at one shows no increase.
            values.iter().for_each(|value| _ = family.get_or_create(&[(label, value)]));
            registry.register(name, help, family.clone());
        }
        metrics
    }

    pub fn refused(&self, reason: &'static str) {
        self.refusals(reason).inc();
    }

    pub fn refusals(&self, reason: &'static str) -> Counter {
        self.refusals.get_or_create(&[("reason", reason)]).clone()
    }

    pub fn joined(&self, succeeded: bool) {
        count(&self.joins, succeeded);
    }

    pub fn polled(&self, succeeded: bool) {
        count(&self.polls, succeeded);
    }

    pub fn scanned(&self, succeeded: bool) {
        count(&self.scans, succeeded);
    }

    pub fn rendered(&self, succeeded: bool, began: Instant) {
        self.render_time.observe(began.elapsed().as_secs_f64());
        count(&self.renders, succeeded);
    }
}

fn count(family: &Labelled, succeeded: bool) {
    family.get_or_create(&[("result", if succeeded { "success" } else { "failure" })]).inc();
}

/// How the fleet stands, counted at each scrape. Every replica has all of it, so take the `max` over them.
pub struct Census(pub Arc<Hub>);

impl fmt::Debug for Census {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Census")
    }
}

impl Collector for Census {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (hub, index) = (&*self.0, &self.0.index);
        let mut gauge = |name, help, label, series: &[(&str, f64)]| {
            let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            series.iter().try_for_each(|(key, value)| metric.encode_family(&[(label, *key)])?.encode_gauge(value))
        };
        let shard = hub.shard.as_deref().unwrap_or_default();
        gauge("leader", "1 while this replica leads its shard", "shard", &[(shard, hub.is_leading().into())])?;
        let is_refused = hub.config().is_stale.into();
        gauge("config_refused", "1 while fairlead-config has a fault", "shard", &[(shard, is_refused)])?;
        let delays = [
            ("bundles", index.bundle_queue.delay()),
            ("clusters", index.cluster_queue.delay()),
            ("works", index.work_queue.delay()),
            ("gitrepos", index.repo_queue.delay()),
            ("imagescans", index.scan_queue.delay()),
        ];
        let delays = delays.map(|(queue, delay)| (queue, if hub.is_leading() { delay.as_secs_f64() } else { 0.0 }));
        gauge("queue_delay_seconds", "How long the oldest entry has waited", "queue", &delays)?;

        let fleet = index.fleet();
        let bundles = || fleet.bundles.all().filter_map(|bundle| bundle.status.as_ref());
        let states = bundles().map(|status| reason(&status.conditions, READY));
        gauge("bundles", "Bundles", "state", &tally(states, &BUNDLE_STATES, "NotReady"))?;
        let sum = |state| bundles().map(|status| f64::from(status.clusters.of(state))).sum::<f64>();
        let placements = State::BY_URGENCY.map(|state| (state.to_string(), sum(state)));
        gauge(
            "works",
            "Bundles on clusters",
            "state",
            &placements.each_ref().map(|(state, count)| (&**state, *count)),
        )?;
        let states = fleet.clusters.all().map(|cluster| match (cluster.offline(), &cluster.status) {
            (None, Some(status)) if condition(&status.conditions, DUPLICATED).is_some() => DUPLICATED,
            (None, _) => "Online",
            (Some(_), _) => "Offline",
        });
        gauge("clusters", "Clusters", "state", &tally(states, &["Online", DUPLICATED], "Offline"))?;
        let states = fleet.repos.all().filter_map(|repo| Some(reason(&repo.status.as_ref()?.conditions, SYNCED)));
        gauge("gitrepos", "GitRepos", "state", &tally(states, &[SYNCED, "Paused", "Syncing"], "Failed"))
    }
}

fn reason<'a>(conditions: &'a [Condition], kind: &str) -> &'a str {
    condition(conditions, kind).map_or("", |condition| &condition.reason)
}

fn tally<'a>(states: impl Iterator<Item = &'a str>, known: &[&'a str], other: &'a str) -> Vec<(&'a str, f64)> {
    let mut counts: Vec<_> = known.iter().chain([&other]).map(|state| (*state, 0.0)).collect();
    states.for_each(|state| counts[known.iter().position(|known| *known == state).unwrap_or(known.len())].1 += 1.0);
    counts
}
