//! The form of the rules in [`super::kinds`], and how an object is judged by one.

use fairlead_shared::{
    json::{items, text},
    object::ObjectId,
};
use serde_json::Value;

use super::{BEHIND, Health, condition, explain, is_behind};

pub struct KindRule {
    pub selectors: &'static [Selector],
    /// Any of these means that a person has stopped its controller, so there is nothing to wait for.
    pub paused: &'static [Sign],
    pub signs: Signs,
    pub parts: Option<Parts>,
    /// The field in which the controller explains its phase.
    pub detail: Option<&'static str>,
}

pub enum Selector {
    /// These kinds of this group.
    Kinds(&'static str, &'static [&'static str]),
    /// An object whose group ends like this, once it has this condition.
    Family(&'static str, &'static str),
    /// An object that has any of these fields in its spec.
    Having(&'static [&'static str]),
}

pub struct Signs {
    /// Any of these.
    pub failed: &'static [Sign],
    /// Any of these.
    pub waiting: &'static [Sign],
    /// All the signs of any one of these lists. The first list says what an object that is not ready is waiting for.
    pub ready: &'static [&'static [Sign]],
}

/// A list in the status whose entries have conditions of their own, such as a route's parents.
pub struct Parts {
    pub noun: &'static str,
    pub reports: &'static str,
    /// Where an entry says what it is about.
    pub reference: &'static str,
    /// The list in the spec of the references that must each have an entry.
    pub expected: Option<&'static str>,
    pub signs: Signs,
}

/// Something that an object may show. Conditions are named by their type, and fields by a JSON pointer.
#[derive(Clone, Copy)]
pub enum Sign {
    /// The condition is true of the present generation.
    IsTrue(&'static str),
    /// The condition is false of the present generation.
    IsFalse(&'static str),
    /// The condition is there, and is not true of the present generation.
    NotTrue(&'static str),
    /// The condition has this reason at the present generation.
    Reason(&'static str, &'static str),
    /// The field has this value. A field that is missing is empty.
    Field(&'static str, &'static str),
    Present(&'static str),
    /// Both fields are there, with different values.
    Differ(&'static str, &'static str),
}

/// An object, with the conditions that are being read: its own, or those of one of its parts.
#[derive(Clone, Copy)]
struct Subject<'a> {
    object: &'a Value,
    conditions: &'a [Value],
    is_ignored: &'a dyn Fn(&Value) -> bool,
}

impl KindRule {
    pub const NONE: Self = Self { selectors: &[], paused: &[], signs: Signs::NONE, parts: None, detail: None };

    pub fn selects(&self, id: &ObjectId, object: &Value) -> bool {
        self.selectors.iter().any(|selector| match *selector {
            Selector::Kinds(group, kinds) => id.group == group && kinds.contains(&id.kind.as_str()),
            Selector::Family(suffix, kind) => id.group.ends_with(suffix) && condition(object, kind).is_some(),
            Selector::Having(fields) => fields.iter().any(|field| object.pointer(&format!("/spec/{field}")).is_some()),
        })
    }

    pub fn assess(&self, object: &Value, is_ignored: &dyn Fn(&Value) -> bool) -> Health {
        let subject = Subject { object, conditions: items(&object["status"]["conditions"]), is_ignored };
        if self.paused.iter().any(|sign| subject.shows(*sign)) {
            return Health::Paused;
        }
        if is_behind(&object["status"], object) {
            return Health::NotYet(BEHIND.into());
        }
        let detail = self.detail.map(|pointer| field(object, pointer)).filter(|detail| !detail.is_empty());
        let own = reword(self.signs.assess(subject), |why| match &detail {
            Some(detail) if !why.contains(detail) => format!("{why}: {detail}"),
            _ => why,
        });
        let parts = self.parts.iter().flat_map(|parts| parts.assess(subject));
        let mut health = Health::NotTrackable;
        for finding in [own].into_iter().chain(parts) {
            if finding.trouble().is_some() {
                return finding;
            } else if finding == Health::Available {
                health = finding;
            }
        }
        health
    }
}

impl Signs {
    pub const NONE: Self = Self { failed: &[], waiting: &[], ready: &[] };

    fn assess(&self, subject: Subject) -> Health {
        let counts = |sign: &&Sign| !subject.ignores(**sign);
        let first_shown = |signs: &[Sign]| signs.iter().filter(counts).copied().find(|sign| subject.shows(*sign));
        let first_missing = |signs: &[Sign]| signs.iter().filter(counts).copied().find(|sign| !subject.shows(*sign));
        if let Some(sign) = first_shown(self.failed) {
            return Health::Failed(subject.describe(sign));
        }
        if let Some(sign) = first_shown(self.waiting) {
            return Health::NotYet(subject.describe(sign));
        }
        if self.ready.iter().any(|signs| first_missing(signs).is_none()) {
            return Health::Available;
        }
        match self.ready.first().and_then(|signs| first_missing(signs)) {
            Some(sign) => Health::NotYet(subject.describe(sign)),
            None => Health::NotTrackable,
        }
    }
}

impl Parts {
    fn assess(&self, whole: Subject) -> Vec<Health> {
        let list = |pointer: &str| whole.object.pointer(pointer).map(items).unwrap_or_default();
        let expected = self.expected.map(list).unwrap_or_default();
        let is_about = |report: &Value, wanted: &Value| {
            report.pointer(self.reference).is_some_and(|reported| is_same_reference(reported, wanted, whole.object))
        };
        let mut findings = Vec::new();
        for report in list(self.reports) {
            // A controller may leave its entry behind when the spec stops naming it.
            if expected.is_empty() || expected.iter().any(|wanted| is_about(report, wanted)) {
                let name = field(report, &format!("{}/name", self.reference));
                let health = self.signs.assess(Subject { conditions: items(&report["conditions"]), ..whole });
                findings.push(reword(health, |why| format!("{} {name}: {why}", self.noun)));
            }
        }
        for wanted in expected {
            if !list(self.reports).iter().any(|report| is_about(report, wanted)) {
                findings.push(Health::NotYet(format!(
                    "{} {} has not reported on it",
                    self.noun,
                    text(&wanted["name"])
                )));
            }
        }
        findings
    }
}

/// Controllers differ in which of a reference's optional fields they repeat, so only those that both have are compared.
fn is_same_reference(reported: &Value, wanted: &Value, object: &Value) -> bool {
    let own_namespace = &object["metadata"]["namespace"];
    let namespace = |reference: &Value| reference.get("namespace").unwrap_or(own_namespace).clone();
    let agree = |key: &&str| reported[key].is_null() || wanted[key].is_null() || reported[key] == wanted[key];
    namespace(reported) == namespace(wanted) && ["name", "kind", "sectionName", "port"].iter().all(agree)
}

impl<'a> Subject<'a> {
    fn condition(self, sign: Sign) -> Option<&'a Value> {
        let (Sign::IsTrue(kind) | Sign::IsFalse(kind) | Sign::NotTrue(kind) | Sign::Reason(kind, _)) = sign else {
            return None;
        };
        self.conditions.iter().find(|condition| condition["type"] == kind)
    }

    /// A condition that the Bundle ignores is neither a fault nor something to wait for.
    fn ignores(self, sign: Sign) -> bool {
        self.condition(sign).is_some_and(self.is_ignored)
    }

    fn shows(self, sign: Sign) -> bool {
        let condition = self.condition(sign);
        let has = |key: &str, value: &str| condition.is_some_and(|it| it[key] == value && !is_behind(it, self.object));
        match sign {
            Sign::IsTrue(_) => has("status", "True"),
            Sign::IsFalse(_) => has("status", "False"),
            Sign::NotTrue(_) => condition.is_some() && !has("status", "True"),
            Sign::Reason(_, reason) => has("reason", reason),
            Sign::Field(pointer, value) => field(self.object, pointer) == value,
            Sign::Present(pointer) => !field(self.object, pointer).is_empty(),
            Sign::Differ(found, wanted) => {
                let found = field(self.object, found);
                let wanted = field(self.object, wanted);
                !found.is_empty() && !wanted.is_empty() && found != wanted
            }
        }
    }

    /// What the object has in the place that a sign looks at.
    fn describe(self, sign: Sign) -> String {
        let state = |pointer: &str| {
            let name = pointer.trim_start_matches('/').replace('/', ".");
            match field(self.object, pointer).as_str() {
                "" => format!("it has no {name} yet"),
                value => format!("{name} is {value}"),
            }
        };
        match sign {
            Sign::Field(pointer, _) | Sign::Present(pointer) => state(pointer),
            Sign::Differ(found, wanted) => format!("{}, not {}", state(found), field(self.object, wanted)),
            Sign::IsTrue(kind) | Sign::IsFalse(kind) | Sign::NotTrue(kind) | Sign::Reason(kind, _) => {
                match self.condition(sign) {
                    None => format!("it has no condition {kind} yet"),
                    Some(condition) if is_behind(condition, self.object) => BEHIND.into(),
                    Some(condition) if condition["reason"].is_null() && condition["message"].is_null() => {
                        explain(condition)
                    }
                    Some(condition) => format!("{kind} is {}: {}", text(&condition["status"]), explain(condition)),
                }
            }
        }
    }
}

fn field(object: &Value, pointer: &str) -> String {
    match object.pointer(pointer) {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
    }
}

fn reword(health: Health, words: impl Fn(String) -> String) -> Health {
    match health {
        Health::NotYet(why) => Health::NotYet(words(why)),
        Health::Failed(why) => Health::Failed(words(why)),
        fine => fine,
    }
}
