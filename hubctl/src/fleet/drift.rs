//! What differs from what the Bundles want, with one entry for all clusters on which it differs alike.

use std::collections::BTreeMap;

use fairlead_shared::{
    api::{ApplyResult, DiffResult, Drift, ObjectStatus, Report, State},
    name::{BundleName, ClusterName},
    object::ObjectId,
    schedule::View,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Serialize;

use super::{Fleet, Member, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Course {
    /// It is there now.
    Standing,
    /// A DryRun would change it.
    DryRun,
    /// The agent has failed to find out, or has not applied the object.
    Uncompared,
    /// It was the last to be repaired there.
    Repaired,
}

#[derive(Serialize)]
pub struct Finding {
    pub course: Course,
    pub bundle: BundleName,
    pub object: ObjectId,
    /// What the agent says of the object, where it lists no field.
    pub message: String,
    /// Each with the time of its latest change on any of the clusters.
    pub fields: Vec<Drift>,
    pub clusters: Vec<ClusterName>,
}

#[derive(Default, Serialize)]
pub struct Findings {
    pub findings: Vec<Finding>,
    /// The fields and objects that differ too, and that their reports had no room for.
    pub unlisted: u32,
    /// The clusters on which a Bundle has not been compared with what is there now, as when they are offline.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unknown: Vec<ClusterName>,
    /// None of the chosen clusters has, or is to have, any of the chosen Bundles.
    #[serde(rename = "nothingCompared", skip_serializing_if = "std::ops::Not::not")]
    pub is_nothing_compared: bool,
}

impl Fleet {
    pub fn drift(&self, bundle: Option<&BundleName>, members: &[Member]) -> Findings {
        let (mut found, mut unlisted) = (BTreeMap::<_, Finding>::new(), 0);
        let works = members.iter().flat_map(|member| self.works_on(&member.name));
        for work in works.filter(|work| bundle.is_none_or(|bundle| *bundle == work.spec.bundle)) {
            let Some(report) = work.status.as_ref().map(|status| &status.report) else { continue };
            unlisted += report.attention.first.iter().filter_map(|object| object.drift.rest()).sum::<u32>();
            unlisted +=
                report.objects.drifted.saturating_sub(report.attention.first.iter().filter(differs).count() as u32);
            for (course, object, message, fields) in differences(report) {
                let alike: Vec<_> = fields.iter().map(|it| (&it.path, &it.wanted, &it.found, &it.by)).collect();
                let finding = found.entry((course, &work.spec.bundle, object, message, alike)).or_insert_with(|| {
                    let (bundle, object, message) = (work.spec.bundle.clone(), object.clone(), message.into());
                    Finding { course, bundle, object, message, fields: fields.into(), clusters: Vec::new() }
                });
                finding.fields.iter_mut().zip(fields).for_each(|(all, one)| all.at = Time(all.at.0.max(one.at.0)));
                finding.clusters.push(work.spec.cluster.clone());
            }
        }
        let mut findings: Vec<_> = found.into_values().collect();
        findings.sort_by_key(|finding| (finding.course, std::cmp::Reverse(finding.clusters.len())));
        let mut subjects = self.subjects();
        subjects.retain(|it| it.bundle.is_some() && bundle.is_none_or(|bundle| *bundle == it.name));
        let is_stale = |subject: &Subject| self.stale(Some(&subject.name)).is_some();
        let (stale, subjects): (Vec<_>, Vec<_>) = subjects.into_iter().partition(is_stale);
        let is_unknown = |member: &&Member| {
            let is_answered =
                |it: &Subject| self.work(&it.name, &member.name).and_then(|it| it.answer()).is_some_and(is_comparison);
            let unanswered = subjects.iter().filter(|it| member.cluster.offline().is_some() || !is_answered(it));
            unanswered.chain(&stale).any(|it| self.standing(it, member).is_some())
        };
        let unknown = members.iter().filter(is_unknown).map(|it| it.name.clone()).collect();
        let has_any = |member: &Member| subjects.iter().chain(&stale).any(|it| self.standing(it, member).is_some());
        Findings { findings, unlisted, unknown, is_nothing_compared: !members.iter().any(has_any) }
    }
}

/// An agent that refuses an order, or has not begun on it, reports on no component.
fn is_comparison(report: &Report) -> bool {
    !report.components.is_empty() || [State::Ready, State::Drifted].contains(&report.state)
}

/// Outside a DryRun, an object is compared only once it has been applied.
fn is_uncompared(object: &ObjectStatus) -> bool {
    object.diff == DiffResult::NotEnabled
        && object.drift.is_empty()
        && ![ApplyResult::Applied, ApplyResult::FoundDrifts].contains(&object.apply)
}

fn differs(object: &&ObjectStatus) -> bool {
    !object.drift.is_empty() || [DiffResult::FoundDiff, DiffResult::Failed].contains(&object.diff)
}

fn differences(report: &Report) -> impl Iterator<Item = (Course, &ObjectId, &str, &[Drift])> {
    let pruned = report.pruning.first.iter().filter(|_| report.reason == "FoundDiff");
    let present = report.attention.first.iter().filter(|it| differs(it) || is_uncompared(it)).map(|it| {
        let course = match it.diff {
            _ if is_uncompared(it) => Course::Uncompared,
            DiffResult::NotEnabled => Course::Standing,
            DiffResult::Failed => Course::Uncompared,
            _ => Course::DryRun,
        };
        (course, &it.id, if it.drift.is_empty() { &*it.message } else { "" }, &it.drift.first[..])
    });
    let present = present.chain(pruned.map(|it| (Course::DryRun, &it.id, &*it.message, &[][..])));
    present.chain(report.last_repair.iter().map(|it| (Course::Repaired, &it.id, "", std::slice::from_ref(&it.drift))))
}

impl Course {
    pub fn words(self) -> &'static str {
        match self {
            Self::Standing => "has drifted",
            Self::DryRun => "would change",
            Self::Uncompared => "could not be compared",
            Self::Repaired => "was repaired",
        }
    }
}

/// Who and when.
pub fn authorship(drift: &Drift) -> String {
    let by = drift.by.as_ref().map(|by| format!("by {by}, ")).unwrap_or_default();
    format!("{by}{} ago", crate::output::age(drift.at.0))
}
