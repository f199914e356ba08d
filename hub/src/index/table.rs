//! The latest known state of one kind's objects, from its watch and from the answers to our own requests.
//!
//! Taking in answers means that we never act twice on a state that we have already changed. The two sources can
//! arrive in either order, so resourceVersions decide which is newer.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use fairlead_shared::{
    json,
    kube::{
        Typed, ordinal, place,
        watch::{Event, Head},
    },
};

/// A namespace and a name.
type Place = (String, String);

pub struct Table<K> {
    objects: BTreeMap<Place, Arc<K>>,
    /// The watch has delivered everything up to this version.
    watched: u64,
    /// During a list: what it has shown so far, and what we have written meanwhile.
    listed: Option<HashSet<Place>>,
    synced: bool,
}

/// An object before and after an event.
pub type Change<K> = (Option<Arc<K>>, Option<Arc<K>>);

impl<K> Default for Table<K> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), watched: 0, listed: None, synced: false }
    }
}

impl<K: Typed + Clone> Table<K> {
    pub fn is_synced(&self) -> bool {
        self.synced
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Arc<K>> {
        self.objects.get(&(namespace.into(), name.into()))
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<K>> {
        self.objects.values()
    }

    pub fn within<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Arc<K>> {
        let from = self.objects.range((namespace.to_owned(), String::new())..);
        from.take_while(move |((found, _), _)| found == namespace).map(|(_, object)| object)
    }

    pub fn watched(&mut self, event: &Event) -> Vec<Change<K>> {
        match *event {
            Event::Listing => self.listed = Some(HashSet::new()),
            Event::Listed(text) | Event::Changed(text) | Event::Left(text) => {
                return Head::of(text).ok().and_then(|head| self.one(event, head, text)).into_iter().collect();
            }
            Event::Synced(version) => {
                let listed = self.listed.take().unwrap_or_default();
                (self.watched, self.synced) = (ordinal(version).unwrap_or_default(), true);
                let gone = self.objects.extract_if(.., |place, _| !listed.contains(place));
                return gone.map(|(_, object)| (Some(object), None)).collect();
            }
            Event::Failed(_) => {}
        }
        Vec::new()
    }

    /// Takes in an object as the server returned it to us.
    pub fn answered(&mut self, object: K) -> Option<Change<K>> {
        let (namespace, name) = place(object.meta());
        let place = (namespace.to_owned(), name.to_owned());
        let known = self.objects.get(&place).map_or(0, |known| version(&**known));
        if version(&object) <= known.max(self.watched) {
            return None;
        }
        self.listed.iter_mut().for_each(|listed| _ = listed.insert(place.clone()));
        Some(self.insert(place, object))
    }

    fn one(&mut self, event: &Event, head: Head, text: &[u8]) -> Option<Change<K>> {
        let place = (head.namespace, head.name);
        let seen = ordinal(&head.resource_version).unwrap_or_default();
        let known = self.objects.get(&place).map(|known| version(&**known));
        // A list is believed even if it goes back in time, which is what a restored etcd looks like.
        let is_news = match self.listed.as_mut().map(|listed| listed.insert(place.clone())) {
            Some(true) => known != Some(seen),
            Some(false) => known < Some(seen),
            None => {
                self.watched = seen;
                known < Some(seen) || matches!(event, Event::Left(_)) && known == Some(seen)
            }
        };
        if !is_news {
            return None;
        } else if let Event::Left(_) = event {
            return self.objects.remove(&place).map(|object| (Some(object), None));
        }
        let unreadable = |error: &_| tracing::error!(kind = %K::kind(&()), ?place, %error, "cannot read this object");
        let object = json::parse_clipped(text).inspect_err(unreadable).ok()?;
        Some(self.insert(place, object))
    }

    fn insert(&mut self, place: Place, mut object: K) -> Change<K> {
        object.meta_mut().managed_fields = None;
        // A copy has none of the spare capacity that parsing leaves.
        let object = Arc::new(object.clone());
        (self.objects.insert(place, object.clone()), Some(object))
    }
}

fn version(object: &impl Typed) -> u64 {
    object.meta().resource_version.as_deref().and_then(ordinal).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use k8s_openapi::api::core::v1::ConfigMap;

    fn text(name: &str, version: u64) -> Vec<u8> {
        json::bytes(
            &serde_json::json!({"metadata": {"namespace": "n", "name": name, "resourceVersion": version.to_string()}}),
        )
    }

    fn synced() -> Table<ConfigMap> {
        let mut table = Table::default();
        table.watched(&Event::Listing);
        table.watched(&Event::Synced("1"));
        table
    }

    fn versions(table: &Table<ConfigMap>) -> Vec<u64> {
        table.all().map(|object| version(&**object)).collect()
    }

    #[test]
    fn a_late_watch_event_does_not_undo_our_own_write() {
        let mut table = synced();
        table.answered(json::parse(&text("a", 5)).unwrap());
        assert!(table.watched(&Event::Changed(&text("a", 3))).is_empty());
        assert!(table.watched(&Event::Left(&text("a", 4))).is_empty());
        assert_eq!(versions(&table), [5]);
    }

    #[test]
    fn a_late_answer_does_not_bring_back_a_deleted_object() {
        let mut table = synced();
        table.watched(&Event::Changed(&text("a", 5)));
        table.watched(&Event::Left(&text("a", 6)));
        assert!(table.answered(json::parse(&text("a", 5)).unwrap()).is_none());
        assert!(versions(&table).is_empty());
    }

    #[test]
    fn a_new_list_replaces_everything_even_with_older_versions() {
        let mut table = synced();
        table.watched(&Event::Changed(&text("a", 50)));
        table.watched(&Event::Changed(&text("b", 51)));
        table.watched(&Event::Listing);
        table.watched(&Event::Listed(&text("a", 7)));
        assert_eq!(table.watched(&Event::Synced("9")).len(), 1);
        table.watched(&Event::Changed(&text("c", 10)));
        assert_eq!(versions(&table), [7, 10]);
    }
}
