//! Which Works have an object in their inventory, and what each wants it to be.
//!
//! This is rebuilt from the records at start. Which of them *holds* a shared object is written on the object.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, OnceLock, Weak},
};

use fairlead_shared::{name::BundleName, object::ObjectId};
use parking_lot::Mutex;

use super::{Bell, Ring};
use crate::record::Hash;

type Objects = Arc<Mutex<HashMap<ObjectId, Weak<Object>>>>;

#[derive(Default)]
pub struct Claims {
    objects: Objects,
    /// What each Work has in a DryRun, and so in no inventory.
    rehearsed: Mutex<BTreeMap<BundleName, HashSet<ObjectId>>>,
    /// A Work whose record cannot be read, and which may so have any object.
    pub unknown: OnceLock<BundleName>,
}

struct Object {
    id: ObjectId,
    all: Objects,
    users: Mutex<Users>,
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Users {
    /// In order of names. Most objects have one, and a map would make room for eleven.
    wants: Vec<(BundleName, User)>,
    /// As last read from the object, for when it has been deleted.
    holder: Option<BundleName>,
}

#[derive(Default)]
struct User {
    wish: Option<(Hash, Bell)>,
    is_orphan: bool,
}

/// One Work's claim on one object. Dropping it gives the claim up.
pub struct Claim {
    object: Arc<Object>,
    bundle: BundleName,
}

impl Claims {
    pub fn rehearse(&self, bundle: &BundleName, objects: HashSet<ObjectId>) {
        let mut rehearsed = self.rehearsed.lock();
        if objects.is_empty() {
            rehearsed.remove(bundle)
        } else {
            rehearsed.insert(bundle.clone(), objects)
        };
    }

    pub fn rehearser(&self, id: &ObjectId) -> Option<BundleName> {
        self.rehearsed.lock().iter().find(|(_, objects)| objects.contains(id)).map(|(bundle, _)| bundle.clone())
    }

    /// A Work other than `bundle` that has the object in its inventory.
    pub fn other_user(&self, id: &ObjectId, bundle: &BundleName) -> Option<BundleName> {
        let object = self.objects.lock().get(id)?.upgrade()?;
        let users = object.users.lock();
        users.wants.iter().map(|(user, _)| user).find(|user| *user != bundle).cloned()
    }

    pub fn claim(&self, id: &ObjectId, bundle: &BundleName) -> Claim {
        let mut all = self.objects.lock();
        let object = all.get(id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (users, turn) = Default::default();
            let object = Arc::new(Object { id: id.clone(), all: self.objects.clone(), users, turn });
            all.insert(id.clone(), Arc::downgrade(&object));
            object
        });
        object.users.lock().enter(bundle);
        Claim { object, bundle: bundle.clone() }
    }
}

impl Claim {
    /// Works take turns at an object, so that none deletes what another is just taking on.
    pub async fn turn(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.object.turn.lock().await
    }

    /// Says which manifest this Work wants the object to have, if any. An orphan insists on none.
    pub fn wish(&self, wish: Option<(Hash, &Bell)>, is_orphan: bool) {
        let mut users = self.object.users.lock();
        let Some((_, user)) = users.wants.iter_mut().find(|(bundle, _)| *bundle == self.bundle) else { return };
        let wish = wish.filter(|_| !is_orphan).map(|(hash, bell)| (hash, bell.clone()));
        let said = |user: &User| (user.wish.as_ref().map(|(hash, _)| *hash), user.is_orphan);
        if said(&std::mem::replace(user, User { wish, is_orphan })) != said(user) {
            users.ring_all_but(&self.bundle);
        }
    }

    pub fn is_held_by_orphan(&self) -> bool {
        let users = self.object.users.lock();
        users.holder.as_ref().and_then(|holder| users.get(holder)).is_some_and(|holder| holder.is_orphan)
    }

    pub fn is_claimed_by(&self, bundle: &BundleName) -> bool {
        self.object.users.lock().get(bundle).is_some()
    }

    /// The other Work that holds the object and still wants it, and the manifest that it wants. `marked` is the Work
    /// that the live object names.
    pub fn other_holder(&self, marked: Option<&BundleName>) -> Option<(BundleName, Hash)> {
        let mut users = self.object.users.lock();
        if let Some(marked) = marked {
            users.holder = Some(marked.clone());
        }
        let holder = users.holder.as_ref().filter(|holder| **holder != self.bundle)?;
        Some((holder.clone(), users.get(holder)?.wish.as_ref()?.0))
    }

    /// Another Work that has the object in its inventory: one that wants it, if there is any.
    pub fn other_user(&self) -> Option<BundleName> {
        let users = self.object.users.lock();
        let others = users.wants.iter().filter(|(bundle, _)| *bundle != self.bundle);
        others.min_by_key(|(_, user)| user.wish.is_none()).map(|(bundle, _)| bundle.clone())
    }

    /// Gives the claim up now, while this Work still has its turn.
    pub fn release(&self) {
        let mut users = self.object.users.lock();
        if users.wants.extract_if(.., |(bundle, _)| *bundle == self.bundle).next().is_some() {
            users.ring_all_but(&self.bundle);
        }
    }
}

impl Users {
    fn get(&self, bundle: &BundleName) -> Option<&User> {
        self.wants.iter().find(|(other, _)| other == bundle).map(|(_, user)| user)
    }

    fn enter(&mut self, bundle: &BundleName) {
        self.wants.retain(|(other, _)| other != bundle);
        self.wants.reserve_exact(1);
        self.wants.insert(self.wants.partition_point(|(other, _)| other < bundle), (bundle.clone(), User::default()));
    }

    fn ring_all_but(&self, bundle: &BundleName) {
        let others = self.wants.iter().filter(|(other, _)| other != bundle);
        others.filter_map(|(_, user)| user.wish.as_ref()).for_each(|(_, bell)| bell.ring(Ring::Forced));
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.release();
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        let mut all = self.all.lock();
        if all.get(&self.id).is_some_and(|object| object.strong_count() == 0) {
            all.remove(&self.id);
        }
    }
}
