//! What the hub counts. No label holds a name, so the number of series does not grow with the fleet.

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

type ByResult = Family<[(&'static str, &'static str); 1], Counter>;

#[derive(Default)]
pub struct Metrics {
    pub agents: Gauge,
    pub content_bytes: Counter,
    joins: ByResult,
    renders: ByResult,
    polls: ByResult,
    scans: ByResult,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        registry.register("agents", "Agents with a stream to this replica", metrics.agents.clone());
        registry.register("content_sent_bytes", "Content sent to agents", metrics.content_bytes.clone());
        registry.register("joins", "Attempts to join", metrics.joins.clone());
        registry.register("renders", "Renders of a Bundle", metrics.renders.clone());
        registry.register("git_polls", "Looks at a git repository", metrics.polls.clone());
        registry.register("image_scans", "Looks at a registry", metrics.scans.clone());
        metrics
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

    pub fn rendered(&self, succeeded: bool) {
        count(&self.renders, succeeded);
    }
}

fn count(family: &ByResult, succeeded: bool) {
    family.get_or_create(&[("result", if succeeded { "success" } else { "failure" })]).inc();
}
