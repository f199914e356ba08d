//! What counts as drift, and what to do about it.
//!
//! The API server is the judge of equality. The *baseline* is the object as it stored it after our apply, and a live
//! object has drifted where it differs from that in the fields that we own. So defaults and rewritten values are never
//! drift, and finding out costs no request.

mod autoscaler;
mod contest;
mod plain;

use fairlead_shared::{
    api::{ApplyResult, Drift, LISTED, Listing, Mode, State, Terms, VALUE_BYTES, status_time},
    fields::{self, Difference, Manager, Visit},
    json,
    redact::{HIDDEN, Redactor},
    text::cut,
};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

pub use self::{
    autoscaler::{Autoscaler, REPLICAS, ScaledBy, owns_replicas, replicas},
    contest::Contest,
    plain::plain_differences,
};
use crate::{
    apply::{AMENDER, MANAGER, Progress, Verdict, marks},
    record::Hash,
};

/// How the names of the managers begin whose additions are part of running a cluster.
const CONTROLLERS: [&str; 13] = [
    "cainjector",
    "cert-manager",
    "cloud-controller-manager",
    "clusterrole-aggregation-controller",
    "csi-",
    "k3s",
    "keda",
    "kube-",
    "kubelet",
    "kubelite",
    "openshift",
    "service-ca",
    MANAGER,
];

/// Fields that anyone may add, as a field set.
fn welcome() -> Value {
    json!({
        "f:imagePullSecrets": {}, "f:secrets": {}, "f:status": {},
        "f:metadata": {
            "f:finalizers": {}, "f:ownerReferences": {},
            "f:annotations": {
                "f:kubectl.kubernetes.io/last-applied-configuration": {},
                "f:fairlead.dev/hold-until": {}, "f:fairlead.dev/keep": {}, "f:helm.sh/resource-policy": {},
            },
        },
        "f:spec": {
            "f:caBundle": {},
            // Removing it would restart the pods a second time.
            "f:template": {"f:metadata": {"f:annotations": {"f:kubectl.kubernetes.io/restartedAt": {}}}},
        },
    })
}

/// What others have added to an object, for `Full` comparison. Some of it may be only the server's defaults.
pub fn additions(baseline: &Value, live: &Value, standing: &[String]) -> Vec<Difference> {
    let is_controller = |manager: &Manager| CONTROLLERS.iter().any(|name| manager.name().starts_with(name));
    let (controllers, others): (Vec<_>, Vec<_>) = Manager::all(live).partition(is_controller);
    let welcome = welcome();
    let stays: Vec<_> = controllers.iter().map(|manager| manager.fields()).chain([&welcome]).collect();
    let ours = Manager::applied(baseline, MANAGER);
    let mut added: Vec<_> = others.into_iter().flat_map(|other| fields::additions(live, other, ours, &stays)).collect();
    let is_below_welcome = |path: &[String]| {
        let mut nodes = path.iter().scan(&welcome, |node, key| node.get(key).inspect(|child| *node = child));
        nodes.any(|node| fields::children(node).next().is_none())
    };
    added.retain(|added| {
        let stands = |pointer: &String| is_within(&added.pointer, pointer) || is_within(pointer, &added.pointer);
        !is_below_welcome(&added.path) && !added.pointer.ends_with("/caBundle") && !standing.iter().any(stands)
    });
    // Last item first, so that removing one does not move the next.
    let position = |added: &Difference| -> Vec<_> {
        json::steps(&added.pointer).into_iter().map(|step| (step.parse::<usize>().ok(), step)).collect()
    };
    added.sort_by_cached_key(|added| std::cmp::Reverse(position(added)));
    added.dedup_by(|a, b| a.pointer == b.pointer);
    added
}

fn is_within(pointer: &str, outer: &str) -> bool {
    pointer.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Changes whenever anything but the object's status does.
pub fn essence(object: &Value) -> Hash {
    fn without<'a>(value: &'a Value, keys: [&str; 2]) -> Vec<(&'a String, &'a Value)> {
        value.as_object().into_iter().flatten().filter(|(key, _)| !keys.contains(&key.as_str())).collect()
    }
    Hash::of_json(&(
        without(object, ["status", "metadata"]),
        without(&object["metadata"], ["resourceVersion", "managedFields"]),
    ))
}

/// Changes whenever one of our fields does, or the fields that are left alone do.
pub fn fingerprint(object: &Value, standing: &[String]) -> Hash {
    let ours = Manager::applied(object, MANAGER);
    let mut values = Vec::new();
    fields::walk(ours, &mut |path, is_leaf| {
        values.extend(is_leaf.then(|| fields::resolve(object, path).map(|(_, value)| value)));
        Visit::Children
    });
    Hash::of_json(&(ours, values, standing))
}

/// Turns differences into a report.
pub struct Describer<'a> {
    pub live: &'a Value,
    /// As it was written, before the server has rewritten any value.
    pub manifest: &'a Value,
    pub hides_values: bool,
    /// Another Bundle holds the object, and only that one knows which of its values come from a Secret.
    pub is_others: bool,
    pub redactor: &'a Redactor,
    /// The last report, from which a difference that has not changed keeps its time.
    pub earlier: &'a Listing<Drift>,
}

impl Describer<'_> {
    pub fn describe(&self, differences: &[Difference]) -> Listing<Drift> {
        let mut sorted: Vec<_> = differences.iter().collect();
        sorted.sort_by_key(|difference| &difference.pointer);
        Listing {
            total: sorted.len() as u32,
            first: sorted.into_iter().take(LISTED).map(|one| self.one(one)).collect(),
        }
    }

    fn one(&self, difference: &Difference) -> Drift {
        let owners =
            Manager::all(self.live).filter(|manager| difference.found.is_some() && manager.owns(&difference.path));
        let owner = owners.max_by_key(|manager| manager.time());
        // Another Bundle's amendment may have copied a Secret that this Work knows nothing of.
        let is_copied =
            owner.is_some_and(|it| it.name().starts_with(AMENDER) || self.is_others && it.name() == MANAGER);
        // Whatever stands in the place of a value from a Secret is likely to be that value, edited or from earlier.
        let written = fields::resolve(self.manifest, &difference.path).map(|(_, value)| value);
        let ours = [written, difference.wanted.as_ref().or(difference.found.as_ref())];
        let is_derived = ours.into_iter().flatten().any(|value| self.redactor.is_derived(value));
        let is_hidden = self.hides_values || is_copied || is_derived;
        let show = |value: &Value| match is_hidden {
            true => HIDDEN.into(),
            false => cut(self.redactor.scrub(value.to_string()), VALUE_BYTES),
        };
        let drift = Drift {
            path: json::steps(&difference.pointer)
                .into_iter()
                .map(|step| json::step(&self.redactor.scrub(step)))
                .collect(),
            wanted: difference.wanted.as_ref().map(show),
            found: difference.found.as_ref().map(show),
            by: owner.map(|owner| owner.name().into()),
            at: status_time(owner.and_then(Manager::time).unwrap_or_else(Timestamp::now)),
        };
        let is_same = |earlier: &&Drift| Drift { at: drift.at.clone(), ..(*earlier).clone() } == drift;
        self.earlier.first.iter().find(is_same).cloned().unwrap_or(drift)
    }
}

/// The difference that an object makes by being gone.
pub fn absence() -> Difference {
    Difference { path: Vec::new(), pointer: String::new(), wanted: None, found: None }
}

/// Why this drift is to be left for now, or `None` if it is to be repaired.
pub fn forbear(
    (mode, terms): (Mode, &Terms),
    live: &Value,
    drift: &Listing<Drift>,
    contest: &mut Contest,
    progress: &mut Progress,
) -> Option<Verdict> {
    let what = drift.first.first().map(Drift::to_string).unwrap_or_default();
    let found = |reason, message| Verdict {
        drift: drift.clone(),
        ..Verdict::new(State::Drifted, reason, ApplyResult::FoundDrifts, message)
    };
    if mode != Mode::Enforce {
        return Some(found("FoundDrifts", what));
    }
    match marks::held_until(live).map(|own| own.max(terms.hold_until.filter(|until| *until > Timestamp::now()))) {
        Ok(None) => {}
        Ok(Some(until)) => {
            let wait = Timestamp::now().duration_until(until).unsigned_abs();
            progress.due = Some(Instant::now() + wait.min(std::time::Duration::from_secs(3600)));
            return Some(Verdict {
                held_until: Some(until),
                ..found("Held", format!("repair is held until {until:.0}: {what}"))
            });
        }
        // Whoever wrote it wanted their change left alone, and is likely in the middle of an incident.
        Err(mistake) => return Some(found("Held", format!("repair is held, but {mistake}: {what}"))),
    }
    progress.due = Some(contest.admit(drift, Instant::now()).err()?);
    contest.verdict()
}
