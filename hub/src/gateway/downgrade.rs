//! Terms for an agent of release 0.1.0, which would refuse an order that has `policy`, `undecided` or `byMember`.
//!
//! Each becomes a term that it knows and that deletes no more: pruning waits, and a removal leaves everything.

use fairlead_shared::api::{DeletionPolicies, Listing, Terms, WorkSpec};

/// `applied` is the policy in the content that the agent would act on.
pub fn terms(order: &WorkSpec, applied: &DeletionPolicies) -> Terms {
    let mut terms = Terms { policy: None, undecided: Listing::default(), by_member: false, ..order.terms.clone() };
    let keeps_more = order.terms.policy.as_ref().is_some_and(|present| present.keep_more_than(applied));
    if order.removal.is_some() {
        terms.abandon |= keeps_more;
    } else if keeps_more {
        terms
            .keep_all
            .get_or_insert("its Bundle has a more cautious policy, which has not reached this cluster".into());
    } else if !order.terms.undecided.is_empty() && !terms.prune_now {
        terms.keep_all.get_or_insert("the member's answers have changed, so it needs `hubctl approve prune`".into());
    }
    terms
}
