//! What one Work should say: pure functions of a revision and the Work as it stands.

use fairlead_shared::{
    api::{Removal, Terms, WorkSpec},
    content::Digest,
    history::{History, Revision},
    name::{BundleName, ClusterName},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use crate::revision::Delivery;

/// The order that gives a cluster a revision. It equals `work` if that does so already.
pub fn deployment(
    (bundle, cluster): (&BundleName, &ClusterName),
    (history, revision): (&History, &Revision),
    Delivery { content, inputs, undecided, by_member }: Delivery,
    work: Option<&WorkSpec>,
) -> WorkSpec {
    let deployed = work.filter(|work| work.removal.is_none());
    let same = deployed.filter(|work| work.revision == revision.number);
    if let Some(work) = same.filter(|work| (work.content, work.inputs) == (content, inputs)) {
        return work.clone();
    }
    // The decision's time and not the present, so that a hub restored from a backup gives old orders away.
    let decided = history.rollback.as_ref().map_or(revision.known_at.unwrap_or(revision.created), |it| it.at);
    let rollback = same.map_or(deployed.is_some_and(|it| it.revision > revision.number), |it| it.terms.rollback);
    WorkSpec {
        bundle: bundle.clone(),
        cluster: cluster.clone(),
        ordered_at: after(work, decided),
        revision: revision.number,
        content,
        inputs,
        previous: work.and_then(|work| if work.content == content { work.previous } else { Some(work.content) }),
        rerendered: same.is_some_and(|work| work.rerendered || work.content != content),
        removal: None,
        offline_since: None,
        terms: Terms { rollback, undecided, by_member, ..work.map(lasting).unwrap_or_default() },
        groups: Vec::new(),
        depends_on: work.map(|work| work.depends_on.clone()).unwrap_or_default(),
    }
}

pub fn removal(work: &WorkSpec, why: Removal, now: Timestamp) -> WorkSpec {
    let terms = Terms {
        abandon: work.terms.abandon,
        policy: work.terms.policy.clone(),
        undecided: work.terms.undecided.clone(),
        ..lasting(work)
    };
    WorkSpec { ordered_at: after(Some(work), now), removal: Some(why), terms, ..work.clone() }
}

/// Whatever the agent has of this Bundle, which the hub does not know.
pub fn orphan_removal(bundle: &BundleName, cluster: &ClusterName, now: Timestamp) -> WorkSpec {
    let (inputs, previous, groups, depends_on) = Default::default();
    WorkSpec {
        bundle: bundle.clone(),
        cluster: cluster.clone(),
        ordered_at: after(None, now),
        revision: 0,
        content: Digest::of(b""),
        rerendered: false,
        removal: Some(Removal::Orphaned),
        offline_since: None,
        terms: Terms::default(),
        inputs,
        previous,
        groups,
        depends_on,
    }
}

/// `order` as it has to be stored over `work`, if it has to be.
pub fn stamped(order: WorkSpec, work: Option<&WorkSpec>) -> Option<WorkSpec> {
    (Some(&order) != work).then(|| WorkSpec { ordered_at: after(work, order.ordered_at.0), ..order })
}

/// The terms that outlast the order which they came with.
fn lasting(work: &WorkSpec) -> Terms {
    Terms { attempt: work.terms.attempt, hold_until: work.terms.hold_until, ..Terms::default() }
}

/// `time`, or just after the Work's last order if that is later: a Work's orders never go back, though clocks may.
fn after(work: Option<&WorkSpec>, time: Timestamp) -> MicroTime {
    let earliest = work.map_or(i64::MIN, |work| work.ordered_at.0.as_microsecond() + 1);
    MicroTime(Timestamp::from_microsecond(time.as_microsecond().max(earliest)).unwrap_or(time))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    fn order(number: u32, second: i64, work: Option<&WorkSpec>) -> Option<WorkSpec> {
        let content = Digest::of(&number.to_le_bytes());
        let revision = Revision::new(number, Timestamp::from_second(second).unwrap(), content);
        let names = (&"shop".parse().unwrap(), &"edge".parse().unwrap());
        let delivery = Delivery { content, inputs: None, undecided: Default::default(), by_member: false };
        stamped(deployment(names, (&History::default(), &revision), delivery, work), work)
    }

    #[test]
    fn a_work_that_is_written_again_carries_its_revisions_time() {
        assert_eq!(order(1, 100, None).unwrap().ordered_at.0.as_second(), 100);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn one_order_makes_the_work_right_orders_never_go_back_and_no_approval_outlasts_its_order(
            steps in vec((1u32..4, any::<bool>(), 0i64..100), 1..30),
        ) {
            let mut work = None::<WorkSpec>;
            for (number, withdraws, clock) in steps {
                let had = work.as_ref().filter(|work| work.removal.is_none()).map(|work| work.revision);
                if let Some(next) = order(number, clock, work.as_ref()) {
                    prop_assert!(work.as_ref().is_none_or(|work| work.ordered_at < next.ordered_at));
                    prop_assert_eq!((next.revision, next.removal, next.terms.prune_now), (number, None, false));
                    prop_assert_eq!(next.terms.rollback, had > Some(number));
                    work = Some(WorkSpec { terms: Terms { prune_now: true, ..next.terms.clone() }, ..next });
                }
                prop_assert_eq!(order(number, clock, work.as_ref()), None);
                if let Some(work) = work.as_mut().filter(|_| withdraws) {
                    let next = removal(work, Removal::NoLongerTargeted, Timestamp::from_second(clock).unwrap());
                    prop_assert!(work.ordered_at < next.ordered_at && !next.terms.prune_now);
                    *work = next;
                }
            }
        }
    }
}
