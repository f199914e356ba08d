//! What one Work should say: a pure function of a Bundle's latest revision, the Cluster and the Work as it stands.

use fairlead_shared::{
    api::{BundleSpec, Labels, Removal, Target, WorkSpec},
    name::{BundleName, ClusterName},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use crate::revision::{Delivery, Revision};

/// What a Bundle is to be, and where.
pub struct Aim<'a> {
    pub bundle: &'a BundleName,
    pub targets: &'a [Target],
    pub revision: &'a Revision,
    /// The revision's spec, if it may have overrides.
    pub spec: Option<&'a BundleSpec>,
}

impl Aim<'_> {
    pub fn wants(&self, cluster: &ClusterName, labels: &Labels) -> bool {
        self.targets.iter().any(|target| target.matches(cluster, labels))
            && !self.spec.is_some_and(|spec| fairlead_render::is_skipped(spec, cluster, labels))
    }

    /// The order to store for a Cluster that exists, or `None` if `work` is right as it is. `delivery` is `None` for a
    /// cluster that is not wanted.
    pub fn order(
        &self,
        cluster: &ClusterName,
        delivery: Option<Delivery>,
        work: Option<&WorkSpec>,
        now: Timestamp,
    ) -> Option<WorkSpec> {
        let Revision { number, created, .. } = *self.revision;
        let Some(Delivery { content, inputs }) = delivery else {
            // An agent may be holding an older order, from a hub that was restored. A new revision is the way forward.
            let work = work.filter(|work| work.removal.is_none() || work.ordered_at.0 < created)?;
            return Some(removal(work, work.removal.unwrap_or(Removal::NoLongerTargeted), now.max(created)));
        };
        if work.is_some_and(|work| {
            (work.removal, work.revision, work.content, work.inputs) == (None, number, content, inputs)
        }) {
            return None;
        }
        Some(WorkSpec {
            bundle: self.bundle.clone(),
            cluster: cluster.clone(),
            // The revision's time and not the present, so that a hub restored from a backup gives old orders away.
            ordered_at: after(work, created),
            revision: number,
            content,
            inputs,
            previous: work.and_then(|work| if work.content == content { work.previous } else { Some(work.content) }),
            removal: None,
        })
    }
}

pub fn removal(work: &WorkSpec, why: Removal, now: Timestamp) -> WorkSpec {
    WorkSpec { ordered_at: after(Some(work), now), removal: Some(why), ..work.clone() }
}

/// `time`, or just after the Work's last order if that is later: a Work's orders never go back, though clocks may.
fn after(work: Option<&WorkSpec>, time: Timestamp) -> MicroTime {
    let earliest = work.map_or(i64::MIN, |work| work.ordered_at.0.as_microsecond() + 1);
    MicroTime(Timestamp::from_microsecond(time.as_microsecond().max(earliest)).unwrap_or(time))
}

#[cfg(test)]
mod tests {
    use super::*;
    use fairlead_shared::{api::Selector, content::Digest};
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    fn env(value: u8) -> Labels {
        [("env".into(), value.to_string())].into()
    }

    fn revision(number: u32, content: u8, second: i64) -> Revision {
        let content = Digest::of(&[content]);
        Revision {
            number,
            created: Timestamp::from_second(second).unwrap(),
            snapshot: content,
            source: None,
            charts: Vec::new(),
            content: Some(content),
        }
    }

    fn order(wanted: &[u8], revision: &Revision, label: u8, work: Option<&WorkSpec>, second: i64) -> Option<WorkSpec> {
        let selector = |value: &u8| Some(Selector { match_labels: env(*value), ..Default::default() });
        let targets: Vec<_> =
            wanted.iter().map(|value| Target { cluster_name: None, cluster_selector: selector(value) }).collect();
        let aim = Aim { bundle: &"shop".parse().unwrap(), targets: &targets, revision, spec: None };
        let cluster = "edge".parse().unwrap();
        let delivery =
            aim.wants(&cluster, &env(label)).then_some(Delivery { content: revision.snapshot, inputs: None });
        aim.order(&cluster, delivery, work, Timestamp::from_second(second).unwrap())
    }

    #[test]
    fn a_work_that_is_written_again_carries_its_revisions_time() {
        let work = order(&[0], &revision(1, 1, 100), 0, None, 999).unwrap();
        assert_eq!(work.ordered_at.0.as_second(), 100);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn whatever_happens_one_order_makes_the_work_right_and_orders_never_go_back(
            steps in vec((vec(0u8..3, 0..3), 0u8..3, prop::option::of(0u8..3), 0i64..100), 1..30),
        ) {
            let (mut latest, mut work) = (revision(1, 0, 50), None::<WorkSpec>);
            for (wanted, label, new_content, clock) in steps {
                if let Some(content) = new_content {
                    latest = revision(latest.number + 1, content, clock);
                }
                if let Some(next) = order(&wanted, &latest, label, work.as_ref(), clock) {
                    prop_assert!(work.as_ref().is_none_or(|work| work.ordered_at < next.ordered_at));
                    prop_assert!(work.is_some() || next.removal.is_none());
                    work = Some(next);
                }
                prop_assert_eq!(order(&wanted, &latest, label, work.as_ref(), clock), None);
                let deployed = work.as_ref().filter(|work| work.removal.is_none()).map(|work| (work.revision, work.content));
                prop_assert_eq!(deployed, wanted.contains(&label).then_some((latest.number, latest.snapshot)));
            }
        }
    }
}
