//! Giving a new custom resource's controller time to say something, before the object counts as not trackable.
//!
//! The time runs from the object's creation, so neither a restart nor a new revision starts it again.

use std::{sync::Arc, time::Duration};

use fairlead_shared::{fields::Manager, json::text};
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::observed_generation;
use crate::member::{Member, Resource};

const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// One object's wait for its first status.
pub struct FirstStatus {
    uid: String,
    /// `None` if there is nothing to wait for.
    until: Option<Instant>,
}

impl FirstStatus {
    pub const WAITING: &str = "its controller has not given it a status yet";

    /// Decides how long an object that has no status waits, in a component with this timeout.
    pub async fn expect(
        member: &Member,
        resource: &Arc<Resource>,
        object: &Value,
        timeout: Duration,
        since: Instant,
    ) -> Self {
        let left = time_left(object, timeout, Timestamp::now());
        let until = Instant::now() + left;
        // Every custom resource has a generation, which spares a request for most built-in kinds.
        let may_wait = !left.is_zero() && !object["metadata"]["generation"].is_null();
        // A CRD that cannot be read may declare conditions, and the wait is short.
        let waits = may_wait && member.discovery.definitions.declares_conditions(resource, since).await.unwrap_or(true);
        Self { uid: text(&object["metadata"]["uid"]).into(), until: waits.then_some(until) }
    }

    pub fn is_for(&self, uid: &str) -> bool {
        self.uid == uid
    }

    /// When the wait ends, unless it has.
    pub fn pending_until(&self) -> Option<Instant> {
        self.until.filter(|until| *until > Instant::now())
    }
}

fn time_left(object: &Value, timeout: Duration, now: Timestamp) -> Duration {
    let Ok(created) = text(&object["metadata"]["creationTimestamp"]).parse::<Timestamp>() else {
        return Duration::ZERO;
    };
    // The API server's clock may be ahead of ours.
    let age = Duration::try_from(now.duration_since(created)).unwrap_or_default();
    // The wait must end before the component's time does, or an object that never gets a status would fail it.
    LONGEST_WAIT.min(timeout / 4 * 3).saturating_sub(age)
}

/// Whether anything has reported on the object. A schema's defaults are no report, and no field manager owns them.
pub fn has_status(object: &Value) -> bool {
    let status = &object["status"];
    let is_written = Manager::all(object).any(|manager| manager.owns(&["f:status".into()]));
    let says_something = |(field, value): (&String, &Value)| match value {
        _ if field == "observedGeneration" => observed_generation(status).is_none_or(|seen| seen > 0),
        Value::Null => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => true,
    };
    is_written && status.as_object().is_some_and(|fields| fields.iter().any(says_something))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_wait_runs_from_creation_and_ends_before_the_timeout() {
        let object = json!({"metadata": {"creationTimestamp": "1970-01-01T00:01:40Z"}});
        let left = |timeout, now| {
            time_left(&object, Duration::from_secs(timeout), Timestamp::from_second(now).unwrap()).as_secs()
        };
        assert_eq!([left(600, 100), left(600, 110), left(600, 130), left(600, 9000)], [30, 20, 0, 0]);
        assert_eq!(left(600, 0), 30, "a clock that is behind does not lengthen it");
        assert_eq!(left(8, 100), 6);
    }
}
