//! Watches what a render's `valuesFrom` read on the member, so that the hub can render again when it changes.

use std::sync::Arc;

use fairlead_shared::{
    content::{Digest, Reading},
    json::text,
};
use tokio::sync::Notify;

use crate::{
    apply::Pass,
    member::{Bell, Scope, Seen, Tracker},
};

#[derive(Default)]
pub struct Readings {
    trackers: Vec<Tracker>,
    pub is_outdated: bool,
}

impl Readings {
    pub async fn look(&mut self, pass: &Pass<'_>, readings: &[Reading], work: &Arc<Notify>) {
        for Reading { object, .. } in &readings[self.trackers.len()..] {
            let Ok(Some(resource)) = pass.locate("v1", &mut object.clone()).await else { break };
            let scope = Scope::named(object);
            self.trackers.push(pass.member.watches.track(&resource, scope, object, &Bell::new(work)));
        }
        // One that has been deleted gives nothing new to render from, and so changes nothing.
        self.is_outdated = self.trackers.iter().zip(readings).any(|(tracker, reading)| match tracker.seen() {
            Seen::Present(live) => live.object().is_ok_and(|it| {
                is_newer(text(&it["metadata"]["resourceVersion"]), &reading.version)
                    && Digest::of(text(&it["data"][&reading.key]).as_bytes()) != reading.value
            }),
            _ => false,
        });
    }
}

/// The hub may have read a version that our watch has not shown yet.
fn is_newer(seen: &str, read: &str) -> bool {
    fairlead_shared::kube::ordinal(seen) > fairlead_shared::kube::ordinal(read)
}
