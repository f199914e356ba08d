//! The hub: it turns Bundles into Works, streams those to agents, and rolls their reports up into status.
//!
//! Watches feed one [`index`], which queues the keys that each event touches. The leader of a shard takes Bundles from
//! their queue ([`schedule`]), and makes Bundles from repositories ([`git`], [`imagescan`]). Every replica serves agents ([`gateway`]) and writes the [`status`] of their Clusters
//! and Works. All durable state is in Kubernetes.

mod app;
mod audit;
mod config;
mod enrol;
mod gateway;
mod git;
mod imagescan;
mod index;
mod metrics;
mod polling;
mod queue;
mod replicas;
mod revision;
mod rollout;
mod schedule;
mod slots;
mod status;
mod store;
mod versions;

pub use app::{Options, run};
pub use imagescan::{Image, rewrite};
pub use store::{Collector, Roots};
pub use versions::Range;
