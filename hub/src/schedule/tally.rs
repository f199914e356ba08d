//! A Bundle's placements, summed up. Changing one costs the same however many there are.

use std::collections::{BTreeSet, HashMap};

use fairlead_shared::{
    api::{BundleStatus, Conditions, Counts, Listing, Placement, READY, RENDERED, ROLLED_OUT, State},
    name::ClusterName,
    text::{count, cut},
};

const MESSAGE_BYTES: usize = 4096;

#[derive(Default)]
pub struct Tally {
    states: HashMap<ClusterName, State>,
    counts: Counts,
    /// By urgency, and then by name.
    not_ready: BTreeSet<(usize, ClusterName)>,
    details: HashMap<ClusterName, Placement>,
}

impl Tally {
    pub fn set(&mut self, cluster: &ClusterName, placement: Option<Placement>) {
        if let Some(state) = self.states.remove(cluster) {
            self.counts.add(state, -1);
            self.not_ready.remove(&(state.urgency(), cluster.clone()));
            self.details.remove(cluster);
        }
        let Some(placement) = placement else { return };
        self.states.insert(cluster.clone(), placement.state);
        self.counts.add(placement.state, 1);
        if placement.state != State::Ready {
            self.not_ready.insert((placement.state.urgency(), cluster.clone()));
            self.details.insert(cluster.clone(), placement);
        }
    }

    pub fn is_settled(&self) -> bool {
        self.counts.progressing == 0
    }

    /// `failure` says why the Bundle's present spec is not `revision`.
    pub fn status(&self, revision: Option<u32>, failure: Option<&str>, conditions: &Conditions) -> BundleStatus {
        let counts = &self.counts;
        let not_ready = Listing::of(self.not_ready.iter().map(|(_, cluster)| self.details[cluster].clone()));
        let failure = failure.map(|failure| cut(failure.into(), MESSAGE_BYTES));
        let verdict = |kind: &str, missing: u32| {
            let worst = not_ready.first.iter().find(|placement| placement.state != State::Removing);
            let (holds, reason, message) = match (&failure, worst) {
                (Some(failure), _) => (false, "RenderFailed".into(), failure.clone()),
                _ if counts.targeted == 0 => (false, "NoTargets".into(), "no cluster matches the targets".into()),
                _ if missing == 0 => {
                    (true, kind.into(), format!("Ready on {}", count(counts.ready as usize, "cluster")))
                }
                (_, Some(worst)) => (false, worst.state.to_string(), format!("{}: {}", worst.cluster, worst.message)),
                (_, None) => (false, State::Offline.to_string(), format!("{} Offline", counts.offline)),
            };
            conditions.make(kind, holds, &reason, &message)
        };
        let rendered = match &failure {
            Some(failure) => conditions.make(RENDERED, false, "RenderFailed", failure),
            None => conditions.make(RENDERED, true, RENDERED, &format!("revision {}", revision.unwrap_or_default())),
        };
        let unready = counts.targeted - counts.ready;
        BundleStatus {
            observed_generation: conditions.generation,
            revision,
            ready: counts.fraction(),
            clusters: counts.clone(),
            conditions: vec![verdict(READY, unready), verdict(ROLLED_OUT, unready - counts.offline), rendered],
            not_ready,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use jiff::Timestamp;
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
    use std::collections::BTreeMap;

    fn status(changes: impl IntoIterator<Item = (u8, Option<State>)>, failure: Option<&str>) -> BundleStatus {
        let mut tally = Tally::default();
        for (cluster, state) in changes {
            let cluster: ClusterName = format!("c{cluster:03}").parse().unwrap();
            let placement =
                |state| Placement { state, cluster: cluster.clone(), reason: "R".into(), message: "m".into() };
            tally.set(&cluster, state.map(placement));
        }
        tally.status(Some(1), failure, &Conditions { earlier: &[], generation: 1, now: Timestamp::UNIX_EPOCH })
    }

    fn verdicts(states: &[State], failure: Option<&str>) -> Vec<String> {
        let status = status((0..).zip(states.iter().copied().map(Some)), failure);
        status.conditions[..2].iter().map(|it| format!("{} {}", it.status, it.reason)).collect()
    }

    #[test]
    fn ready_needs_every_target_and_rolled_out_only_those_in_reach() {
        assert_eq!(verdicts(&[State::Ready, State::Removing], None), ["True Ready", "True RolledOut"]);
        assert_eq!(verdicts(&[State::Ready, State::Offline], None), ["False Offline", "True RolledOut"]);
        assert_eq!(verdicts(&[State::Offline, State::Failed], None), ["False Failed", "False Failed"]);
        assert_eq!(verdicts(&[], None), ["False NoTargets", "False NoTargets"]);
        assert_eq!(verdicts(&[State::Ready], Some("bad")), ["False RenderFailed", "False RenderFailed"]);
    }

    #[test]
    fn the_list_is_cut_after_sorting_and_keeps_its_true_total() {
        let offline = (0..200).map(|cluster| (cluster, Some(State::Offline)));
        let listed = status(offline.chain([(201, Some(State::Failed))]), None).not_ready;
        assert_eq!((listed.total, listed.first.len(), &*listed.first[0].cluster), (201, 10, "c201"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_running_tally_equals_a_fresh_count(
            changes in vec((0u8..20, prop::option::of(select(vec![
                State::Removing, State::Offline, State::Failed, State::Pending, State::Progressing, State::Drifted, State::Ready,
            ]))), 0..100),
        ) {
            let last: BTreeMap<_, _> = changes.iter().copied().collect();
            prop_assert_eq!(status(changes, None), status(last, None));
        }
    }
}
