//! Whether an object is doing its job, from its own status: a pure function of the object and the Bundle's rules.

mod builtin;
mod first_status;
mod kinds;
mod pods;
mod signs;

use fairlead_shared::{
    api::{Availability, HealthRule, Labels, State},
    json::{items, text},
    object::ObjectId,
    rule::Rule,
};
use serde_json::Value;

pub use self::{
    first_status::{FirstStatus, has_status},
    pods::PodWatch,
};

const BEHIND: &str = "its controller has not seen the latest change yet";

pub const UNSEEN: &str = "it ended and expired while the agent was not watching, so it may have failed: \
                          `hubctl retry` runs it again";

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Health {
    /// The object is not there, or not ours.
    #[default]
    Skipped,
    Available,
    NotTrackable,
    /// A person has stopped its controller, so waiting would tell nothing more.
    Paused,
    NotYet(String),
    Failed(String),
}

impl Health {
    pub fn availability(&self) -> Availability {
        match self {
            Self::Skipped => Availability::Skipped,
            Self::Available => Availability::Available,
            Self::NotTrackable | Self::Paused => Availability::NotTrackable,
            Self::NotYet(_) => Availability::NotYetAvailable,
            Self::Failed(_) => Availability::Failed,
        }
    }

    /// The state that this puts a Work in, with a reason and a message, unless all is well.
    pub fn trouble(&self) -> Option<(State, &'static str, &str)> {
        match self {
            Self::NotYet(why) => Some((State::Progressing, "NotYetAvailable", why)),
            Self::Failed(why) => Some((State::Failed, "Unhealthy", why)),
            _ => None,
        }
    }
}

/// A Bundle's health rules, compiled.
#[derive(Default)]
pub struct Rules {
    compiled: Vec<(HealthRule, Rule, Option<Rule>)>,
    ignored_conditions: Vec<Labels>,
}

impl Rules {
    pub fn compile(rules: &[HealthRule], ignored_conditions: &[Labels]) -> Result<Self, String> {
        let compile = |rule: &HealthRule| {
            Ok((rule.clone(), Rule::compile(&rule.ready)?, rule.failed.as_deref().map(Rule::compile).transpose()?))
        };
        Ok(Self {
            compiled: rules.iter().map(compile).collect::<Result<_, String>>()?,
            ignored_conditions: ignored_conditions.into(),
        })
    }

    pub fn assess(&self, id: &ObjectId, object: &Value) -> Health {
        let is_ignored = |it: &Value| {
            self.ignored_conditions.iter().any(|fields| fields.iter().all(|(key, value)| it[key] == **value))
        };
        let applies = |rule: &HealthRule| rule.kind == id.kind && rule.group.as_ref().is_none_or(|it| *it == id.group);
        let rule = self.compiled.iter().find(|(rule, ..)| applies(rule));
        if rule.is_none()
            && let Some(known) = kinds::RULES.iter().find(|known| known.selects(id, object))
        {
            return known.assess(object, &is_ignored);
        }
        let mut object = std::borrow::Cow::Borrowed(object);
        if items(&object["status"]["conditions"]).iter().any(is_ignored) {
            object.to_mut()["status"]["conditions"]
                .as_array_mut()
                .into_iter()
                .for_each(|all| all.retain(|it| !is_ignored(it)));
        }
        let object = &*object;
        let builtin = builtin::rule(id.group_kind());
        let is_tracked = rule.is_some() || builtin.is_some() || condition(object, "Ready").is_some();
        // A generation of 0 or -1 is a default, which does not show that any controller will ever report one.
        let has_been_observed = observed_generation(&object["status"]).is_some_and(|seen| seen > 0);
        if (is_tracked || has_been_observed) && is_behind(&object["status"], object) {
            return Health::NotYet(BEHIND.into());
        }
        let Some((source, ready, failed)) = rule else { return builtin.unwrap_or(by_conditions)(object) };
        let verdict = || match failed {
            Some(failed) if failed.holds(object)? => {
                Ok(Health::Failed(format!("`{}` holds", source.failed.as_deref().unwrap_or_default())))
            }
            _ if ready.holds(object)? => Ok(Health::Available),
            _ => Ok(Health::NotYet(format!("waiting for `{}`", source.ready))),
        };
        verdict()
            .unwrap_or_else(|error: String| Health::Failed(format!("its health rule cannot be evaluated: {error}")))
    }
}

/// Whether a status or a condition says that it is about an earlier generation.
fn is_behind(report: &Value, object: &Value) -> bool {
    observed_generation(report).is_some_and(|seen| Some(seen) < object["metadata"]["generation"].as_i64())
}

/// Argo Rollouts writes it as a string. Its old versions put a hash there, which is no number or far too large a one.
fn observed_generation(report: &Value) -> Option<i64> {
    let seen = &report["observedGeneration"];
    seen.as_i64().or_else(|| text(seen).parse().ok())
}

fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == kind)
}

fn holding<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    condition(object, kind).filter(|condition| condition["status"] == "True")
}

/// A condition's, or a container state's, reason and message.
fn explain(cause: &Value) -> String {
    match (text(&cause["reason"]), text(&cause["message"])) {
        ("", "") => format!("{} is {}", text(&cause["type"]), text(&cause["status"])),
        (only, "") | ("", only) => only.into(),
        (reason, message) => format!("{reason}: {message}"),
    }
}

/// The conventions that most controllers follow.
fn by_conditions(object: &Value) -> Health {
    let is_current = |condition: &&Value| !is_behind(condition, object);
    if let Some(stalled) = holding(object, "Stalled").filter(is_current) {
        return Health::Failed(explain(stalled));
    } else if let Some(reconciling) = holding(object, "Reconciling") {
        return Health::NotYet(explain(reconciling));
    }
    match condition(object, "Ready") {
        None => Health::NotTrackable,
        Some(ready) if !is_current(&ready) => Health::NotYet(BEHIND.into()),
        Some(ready) if ready["status"] == "True" => Health::Available,
        Some(ready) => Health::NotYet(explain(ready)),
    }
}

/// How a Job ended, if it has.
pub fn finish(job: &Value) -> Option<crate::record::Finish> {
    use crate::record::Finish;
    holding(job, "Complete")
        .map(|_| Finish::Succeeded)
        .or_else(|| holding(job, "Failed").map(|it| Finish::Failed(explain(it))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn assess(rules: &Rules, status: Value) -> Availability {
        let object =
            json!({"apiVersion": "x.dev/v1", "kind": "Widget", "metadata": {"generation": 2}, "status": status});
        rules.assess(&ObjectId::of(&object), &object).availability()
    }

    #[test]
    fn standard_conditions_count_only_for_the_present_generation() {
        let with = |kind: &str, status: &str, generation: i64| {
            let conditions = json!([{"type": kind, "status": status, "observedGeneration": generation}]);
            assess(&Rules::default(), json!({"conditions": conditions}))
        };
        assert_eq!(with("Ready", "True", 2), Availability::Available);
        assert_eq!(with("Ready", "True", 1), Availability::NotYetAvailable);
        assert_eq!(with("Ready", "False", 2), Availability::NotYetAvailable);
        assert_eq!(with("Stalled", "True", 2), Availability::Failed);
        assert_eq!(with("Other", "False", 2), Availability::NotTrackable);
    }

    #[test]
    fn a_generation_may_be_a_string_and_a_hash_is_not_one() {
        let ready = |seen: &str| {
            let conditions = json!([{"type": "Ready", "status": "True"}]);
            assess(&Rules::default(), json!({"observedGeneration": seen, "conditions": conditions}))
        };
        assert_eq!(ready("1"), Availability::NotYetAvailable);
        for seen in ["2", "7d8f9c5b4", "5976589746", "99999999999999999999", ""] {
            assert_eq!(ready(seen), Availability::Available, "{seen}");
        }
    }

    #[test]
    fn a_built_in_kind_is_not_available_without_evidence() {
        let health = |api_version: &str, kind: &str, spec: Value, status: Value| {
            let object = json!({"apiVersion": api_version, "kind": kind, "spec": spec, "status": status});
            Rules::default().assess(&ObjectId::of(&object), &object)
        };
        let shrinking = json!({"observedGeneration": 2, "replicas": 3, "updatedReplicas": 1, "availableReplicas": 2});
        let unready = [
            health("apps/v1", "StatefulSet", json!({"replicas": 1}), shrinking),
            health("v1", "Service", json!({"type": "LoadBalancer"}), json!({"loadBalancer": {"ingress": [{}]}})),
            health("v1", "ReplicationController", json!({"replicas": 1}), json!({"observedGeneration": 1})),
            health("v1", "Namespace", json!({}), json!({"phase": "Terminating"})),
            health("policy/v1", "PodDisruptionBudget", json!({}), json!({})),
        ];
        assert!(unready.iter().all(|health| matches!(health, Health::NotYet(_))), "{unready:?}");
    }

    #[test]
    fn a_rule_replaces_the_conditions_and_failure_comes_first() {
        let (ready, failed) = ("has(status.phase)".into(), Some("status.phase == 'Broken'".into()));
        let rules = Rules::compile(&[HealthRule { group: None, kind: "Widget".into(), ready, failed }], &[]).unwrap();
        assert_eq!(
            assess(&rules, json!({"conditions": [{"type": "Ready", "status": "True"}]})),
            Availability::NotYetAvailable
        );
        assert_eq!(assess(&rules, json!({"phase": "Up"})), Availability::Available);
        assert_eq!(assess(&rules, json!({"phase": "Up", "observedGeneration": 1})), Availability::NotYetAvailable);
        assert_eq!(assess(&rules, json!({"phase": "Broken"})), Availability::Failed);
    }
}
