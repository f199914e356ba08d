//! What holds of every decision, whatever the case.

use fairlead_shared::{
    api::{AlsoDelete, DeletionPolicy, Mode, OnRemove, Policy},
    object::{CRD, NAMESPACE, ObjectId},
};
use jiff::Timestamp;
use proptest::{
    bool::weighted,
    collection::vec,
    option,
    prelude::*,
    sample::{select, subsequence},
    test_runner::{RngSeed, TestRunner},
};

use super::{Case, Decision, Dependent, Hold, Policies, Purpose, Stake, may_delete};

const KINDS: [(&str, &str); 6] = [
    ("v1", "ConfigMap"),
    ("v1", "Secret"),
    ("apps/v1", "Deployment"),
    ("v1", "Namespace"),
    ("v1", "PersistentVolumeClaim"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
];

fn on_remove() -> impl Strategy<Value = OnRemove> {
    use OnRemove::{DeleteAll, DeleteExceptData, Keep};
    select(vec![DeleteAll, DeleteAll, DeleteAll, DeleteExceptData, DeleteExceptData, DeleteExceptData, Keep])
}

/// As a user writes it, so that the properties do not lean on [`DeletionPolicy`].
fn policy() -> impl Strategy<Value = Policy> {
    let parts = (weighted(0.05), on_remove(), subsequence(&AlsoDelete::ALL[..], 0..=3), weighted(0.8));
    parts.prop_map(|(is_dry_run, on_remove, also_delete, recreate)| Policy {
        mode: is_dry_run.then_some(Mode::DryRun),
        on_remove: Some(on_remove),
        also_delete,
        recreate: Some(recreate),
        ..Policy::default()
    })
}

/// A case, and the applied, ordered and present policies that are in it.
fn case() -> impl Strategy<Value = (Case, [Policy; 3])> {
    let purpose = prop_oneof![
        weighted(0.8).prop_map(|is_due| Purpose::Prune { is_due }),
        weighted(0.8).prop_map(|is_due| Purpose::Remove { is_due }),
        select(vec![Purpose::Replace, Purpose::Rerun, Purpose::Hook]),
    ];
    let stakes = vec(select(vec![Stake::Data, Stake::Kept, Stake::Waiting]), 0..2);
    let flags = prop::array::uniform8(weighted(0.15));
    let parts = (
        select(&KINDS[..]),
        purpose,
        [policy(), policy(), policy()],
        option::weighted(0.2, on_remove()),
        stakes,
        flags,
    );
    parts.prop_map(|((api_version, kind), purpose, policies, left_by_others, stakes, flags)| {
        let [is_marked, is_taken_over, is_beside_data, is_shared, is_held, is_undecided, is_approved, is_needed] =
            flags;
        let other = ObjectId::new("v1", "Pod", "a", "other");
        let [applied, ordered, present] = policies.each_ref().map(DeletionPolicy::of);
        let id = match purpose {
            Purpose::Rerun => ObjectId::new("batch/v1", "Job", "a", "b"),
            _ => ObjectId::new(api_version, kind, "a", "b"),
        };
        let case = Case {
            id,
            uid: "u".into(),
            version: "1".into(),
            purpose,
            policies: Policies { applied, ordered, present: Some(present), left_by_others },
            keep_mark: is_marked.then_some("fairlead.dev/keep"),
            is_taken_over,
            is_beside_data,
            is_agents_namespace: false,
            other_bundle: is_shared.then(|| ("other".parse().unwrap(), "holds it")),
            hold: is_held.then_some(Hold::Until(Timestamp::MAX)),
            is_undecided,
            is_approved,
            needed_by: is_needed.then(|| other.clone()),
            dependents: stakes.into_iter().map(|stake| Dependent { id: other.clone(), stake }).collect(),
        };
        (case, policies)
    })
}

/// What the manual says that one policy allows.
fn allows(policy: &Policy, case: &Case) -> bool {
    let takes_data = case.dependents.iter().any(|dependent| dependent.stake == Stake::Data);
    if policy.mode() == Mode::DryRun || takes_data && policy.on_remove() != OnRemove::DeleteAll {
        return false;
    }
    let lists = |kind| policy.also_delete.contains(&kind);
    match (case.purpose, policy.on_remove()) {
        (Purpose::Replace, _) => policy.recreate == Some(true) && !case.id.holds_data(),
        (Purpose::Rerun | Purpose::Hook, _) => !case.id.holds_data(),
        (_, OnRemove::Keep) => false,
        (_, OnRemove::DeleteAll) => true,
        _ if case.id.is(NAMESPACE) => lists(AlsoDelete::Namespace),
        _ if case.id.is(CRD) => lists(AlsoDelete::CustomResourceDefinition),
        _ => !case.id.holds_data() && !case.is_beside_data && (!case.is_taken_over || lists(AlsoDelete::TakenOver)),
    }
}

/// Checks a claim about every deletion, and that enough of the cases were deletions for that to mean something.
fn for_every_deletion(claim: impl Fn(&Case, &[Policy; 3]) -> bool) {
    let config =
        ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 10_000, failure_persistence: None, ..Default::default() };
    let deletions = std::cell::Cell::new(0);
    let check = |(case, policies): (Case, [Policy; 3])| {
        if let Decision::Delete(_) = may_delete(&case) {
            deletions.set(deletions.get() + 1);
            prop_assert!(claim(&case, &policies));
        }
        Ok(())
    };
    TestRunner::new(config).run(&case(), check).unwrap();
    assert!(deletions.get() > 1000, "only {} deletions", deletions.get());
}

#[test]
fn no_deletion_is_bolder_than_the_present_policy_or_any_that_the_object_was_under() {
    for_every_deletion(|case, policies| policies.iter().all(|policy| allows(policy, case)));
}

#[test]
fn no_deletion_follows_from_anything_but_a_persons_decision() {
    for_every_deletion(|case, _| {
        let is_decided = !case.is_undecided || case.is_approved;
        match case.purpose {
            Purpose::Prune { is_due } => is_due && is_decided && (case.hold.is_none() || case.is_approved),
            Purpose::Remove { is_due } => is_due,
            Purpose::Replace => is_decided && case.hold.is_none(),
            // A Job that has ended and a hook are made to be run again, as their author has written.
            Purpose::Rerun | Purpose::Hook => true,
        }
    });
}

#[test]
fn no_deletion_reaches_what_is_marked_is_anothers_or_was_not_decided_on() {
    for_every_deletion(|case, _| {
        let comes_back = matches!(case.purpose, Purpose::Replace | Purpose::Rerun);
        let takes_kept = case.dependents.iter().any(|dependent| dependent.stake == Stake::Kept);
        case.keep_mark.is_none() && !takes_kept && (case.other_bundle.is_none() || comes_back)
    });
}
