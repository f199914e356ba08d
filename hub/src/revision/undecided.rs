//! Which of the objects that a new render lacks were dropped by nobody.
//!
//! A chart may leave an object out because of what the member says: an API has gone, or `lookup` has found something.
//! To tell that from an author's change, the *earlier* spec is rendered again with the member's present answers. What
//! this trial lacks too has dropped out for the member's reasons.

use std::collections::{BTreeMap, BTreeSet};

use fairlead_shared::{
    api::Listing,
    content::{Origin, Rendered},
    object::{JOB, ObjectId},
};

/// Of the objects that an order names. Past this, all pruning waits.
const LISTED: usize = 100;

/// The objects of one render, each with its template.
#[derive(Default)]
pub struct Objects(BTreeMap<ObjectId, Origin>);

impl Objects {
    pub fn of(content: &Rendered) -> Self {
        Self(content.manifests().map(|manifest| (manifest.identity().0, manifest.origin.clone())).collect())
    }

    pub fn has_all_of(&self, other: &Self) -> bool {
        other.0.keys().all(|id| self.0.contains_key(id))
    }
}

/// The objects of `earlier` that neither `new` nor the `trial` has.
pub fn dropped_by_member(earlier: &Objects, trial: &Objects, new: &Objects) -> Vec<ObjectId> {
    // A template that gives another name at every render, such as a Job's with a random suffix, has dropped nothing.
    let is_renamed = |id: &ObjectId, origin: &Origin| {
        let is_successor = |(other, its): (&ObjectId, &Origin), known: &[&Objects]| {
            its == origin && other.kind == id.kind && known.iter().all(|objects| !objects.0.contains_key(other))
        };
        // Two renders within a second give one name to a Job that is named by the time.
        if id.is(JOB) {
            return new.0.iter().any(|it| is_successor(it, &[earlier]));
        }
        trial.0.iter().any(|it| is_successor(it, &[earlier, new]))
            && new.0.iter().any(|it| is_successor(it, &[earlier, trial]))
    };
    let dropped = earlier.0.iter().filter(|(id, _)| !new.0.contains_key(id) && !trial.0.contains_key(id));
    dropped.filter(|(id, origin)| !is_renamed(id, origin)).map(|(id, _)| id.clone()).collect()
}

/// The term for the next order: what was undecided before and is still missing, and what has `dropped` out now.
pub fn term(carried: &Listing<ObjectId>, dropped: Vec<ObjectId>, new: &Objects) -> Listing<ObjectId> {
    let still_missing = carried.first.iter().filter(|id| !new.0.contains_key(id)).cloned();
    let all: BTreeSet<_> = still_missing.chain(dropped).collect();
    Listing { total: all.len() as u32 + carried.rest().unwrap_or(0), first: all.into_iter().take(LISTED).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is `template/name`.
    fn objects(names: &[&str]) -> Objects {
        let object = |text: &&str| {
            let (template, name) = text.split_once('/').unwrap();
            (ObjectId::new("v1", "ConfigMap", "a", name), Origin::at(template))
        };
        Objects(names.iter().map(object).collect())
    }

    fn dropped(earlier: &[&str], trial: &[&str], new: &[&str]) -> Vec<String> {
        let dropped = dropped_by_member(&objects(earlier), &objects(trial), &objects(new));
        dropped.into_iter().map(|id| id.name).collect()
    }

    #[test]
    fn only_what_the_unchanged_spec_would_drop_too_is_undecided() {
        assert_eq!(dropped(&["a/author", "b/member", "c/both"], &["a/author"], &["c/both"]), ["member"]);
    }

    #[test]
    fn a_random_name_is_no_drop_but_a_name_that_the_member_chose_is() {
        assert_eq!(dropped(&["a/job-1"], &["a/job-2"], &["a/job-3"]), [""; 0]);
        assert_eq!(dropped(&["a/old"], &["a/new"], &["a/new"]), ["old"]);
    }

    #[test]
    fn a_job_with_a_successor_is_no_drop() {
        let job = |name| Objects([(ObjectId::new("batch/v1", "Job", "a", name), Origin::at("job.yaml"))].into());
        assert_eq!(dropped_by_member(&job("at-1"), &job("at-2"), &job("at-2")), []);
        assert_eq!(dropped_by_member(&job("at-1"), &objects(&[]), &objects(&[])).len(), 1);
    }

    #[test]
    fn an_object_stays_undecided_until_it_is_wanted_again_and_a_long_list_says_that_it_is_cut() {
        let id = |name: &str| ObjectId::new("v1", "ConfigMap", "a", name);
        let first = term(&Listing::default(), vec![id("a"), id("b")], &objects(&[]));
        assert_eq!(term(&first, Vec::new(), &objects(&["t/a"])).first, [id("b")]);
        let many = term(&first, (0..200).map(|index| id(&index.to_string())).collect(), &objects(&[]));
        assert_eq!(term(&many, Vec::new(), &objects(&[])).rest(), Some(102));
    }
}
