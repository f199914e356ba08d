//! The placements of many clusters, summed up. Changing one costs the same however many there are.

use std::collections::{BTreeSet, HashMap};

use fairlead_shared::{
    api::{Counts, Listing, Placement, State},
    name::ClusterName,
};

#[derive(Default)]
pub struct Tally {
    states: HashMap<ClusterName, State>,
    pub counts: Counts,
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

    pub fn not_ready(&self) -> Listing<Placement> {
        Listing::of(self.not_ready.iter().map(|(_, cluster)| self.details[cluster].clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
    use std::collections::BTreeMap;

    fn status(changes: impl IntoIterator<Item = (u8, Option<State>)>) -> (Counts, Listing<Placement>) {
        let mut tally = Tally::default();
        for (cluster, state) in changes {
            let cluster: ClusterName = format!("c{cluster:03}").parse().unwrap();
            let placement =
                |state| Placement { state, cluster: cluster.clone(), reason: "R".into(), message: "m".into() };
            tally.set(&cluster, state.map(placement));
        }
        (tally.counts.clone(), tally.not_ready())
    }

    #[test]
    fn the_list_is_cut_after_sorting_and_keeps_its_true_total() {
        let offline = (0..200).map(|cluster| (cluster, Some(State::Offline)));
        let listed = status(offline.chain([(201, Some(State::Failed))])).1;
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
            prop_assert_eq!(status(changes), status(last));
        }
    }
}
