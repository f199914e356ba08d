//! A revision's content, made ready to be applied: components of items in their waves.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use fairlead_shared::{
    api::{ApplyResult, HealthRule, Mode, OnRemove},
    content::{Blob, Component, Rendered},
    object::{CRD, ObjectId, SECRET},
    redact::Redactor,
};
use tokio::{sync::Notify, time::Instant};

use crate::{
    apply::{Amending, Failure, Item, Progress, compose},
    health::Rules,
    member::Ring,
    record::{Hash, Ledger, Standing},
    release::{self, Readings, Runner},
};

pub struct Plan {
    /// The content, less the manifests, which are in the items.
    pub content: Rendered,
    pub rules: Arc<Rules>,
    pub redactor: Arc<Redactor>,
    /// One for each of the content's components.
    pub stages: Vec<Stage>,
    /// The object whose unknown field keeps the whole revision from starting, and why.
    pub veto: Option<(ObjectId, Progress)>,
    pub readings: Readings,
}

#[derive(Default)]
pub struct Stage {
    /// In order of waves.
    pub items: Vec<Item>,
    pub amendments: Vec<Amending>,
    /// If it is a Helm release.
    pub hooks: Option<Runner>,
    /// Once the component before it has been ready, it does not stop again.
    pub has_started: bool,
    /// The record has a run of its release for this content.
    pub has_run: bool,
    pub unready_since: Option<Instant>,
}

impl Default for Plan {
    fn default() -> Self {
        let (rules, redactor, stages, veto, readings) = Default::default();
        Self { content: Rendered::new(Vec::new()), rules, redactor, stages, veto, readings }
    }
}

pub fn standing(component: &Component, rank: usize, api_version: &str) -> Standing {
    Standing {
        api_version: api_version.into(),
        component: component.name.clone(),
        rank,
        on_remove: if component.policy.mode() == Mode::DryRun { OnRemove::Keep } else { component.policy.on_remove() },
        also_delete: component.policy.also_delete.clone(),
    }
}

impl Plan {
    /// `shared_rules` are the health rules for all Bundles, which count where the Bundle has none.
    pub fn read(blob: &Blob, shared_rules: &[HealthRule], work: &Arc<Notify>) -> Result<Self, String> {
        let mut content =
            Rendered::decode(blob).map_err(|error| format!("the revision's content was refused: {error}"))?;
        content.health.extend_from_slice(shared_rules);
        let rules = Rules::compile(&content.health, &content.ignore_conditions)
            .map_err(|error| format!("a health rule was refused: {error}"))?;
        let mut redactor = Redactor::default();
        content.teach(&mut redactor);
        let mut stages = Vec::new();
        for component in &mut content.components {
            let mut items: Vec<_> =
                std::mem::take(&mut component.manifests).into_iter().map(|it| Item::new(it, work)).collect();
            items.sort_by_key(|item| item.wave);
            let amend = std::mem::take(&mut component.amend);
            let amendments = amend.into_iter().map(|amendment| Amending::new(amendment, component, work)).collect();
            stages.push(Stage {
                items,
                amendments,
                hooks: component.release.as_ref().map(|_| Runner::new(work)),
                ..Stage::default()
            });
        }
        Ok(Self {
            content,
            rules: rules.into(),
            redactor: redactor.into(),
            stages,
            veto: None,
            readings: Readings::default(),
        })
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.stages.iter().flat_map(|stage| &stage.items)
    }

    /// Each item with its component, and that component's position.
    pub fn items_mut(&mut self) -> impl Iterator<Item = (usize, &Component, &mut Item)> {
        let stages = self.content.components.iter().zip(&mut self.stages).enumerate();
        stages.flat_map(|(rank, (component, stage))| stage.items.iter_mut().map(move |item| (rank, component, item)))
    }

    /// Takes over from the last revision's plan, so that only what has changed is looked at, and keeps in the record the
    /// applied manifest of each object whose new one has to wait.
    pub fn succeed(&mut self, old: Self, ledger: &mut Ledger) {
        let is_same_bundle = (&old.content.health, &old.content.ignore_conditions, &old.content.service_account)
            == (&self.content.health, &self.content.ignore_conditions, &self.content.service_account);
        let (mut olds, mut runners) = (HashMap::new(), HashMap::new());
        for (component, stage) in old.content.components.iter().zip(old.stages) {
            olds.extend(stage.items.into_iter().map(|item| (item.id.clone(), (item, component))));
            runners.extend(release::key_of(component).zip(stage.hooks));
        }
        for (component, stage) in self.content.components.iter().zip(&mut self.stages) {
            if let Some((new, old)) =
                stage.hooks.as_mut().zip(release::key_of(component).and_then(|key| runners.remove(&key)))
            {
                new.succeed(old);
            }
            let carry_on = |mut item: Item| {
                // The hub gives a namespace to every kind that it does not know to have none.
                let unplaced = ObjectId { namespace: String::new(), ..item.id.clone() };
                if ledger.inventory.contains_key(&unplaced) || olds.contains_key(&unplaced) {
                    item.id = unplaced;
                }
                let Some((old, was)) = olds.remove(&item.id) else { return item };
                let left = release::key_of(was).filter(|key| release::key_of(component).as_ref() != Some(key));
                left.iter().filter(|_| !item.id.holds_data()).for_each(|key| release::outlive(key, ledger));
                let entry = ledger.inventory.get(&item.id).filter(|entry| entry.applied != Some(item.hash));
                if entry.is_some_and(|entry| entry.applied == Some(old.hash)) {
                    ledger
                        .edit()
                        .inventory
                        .entry(item.id.clone())
                        .and_modify(|entry| entry.previous = Some(old.manifest.clone()));
                }
                item.succeed(old, is_same_bundle && was.policy == component.policy)
            };
            stage.items = std::mem::take(&mut stage.items).into_iter().map(carry_on).collect();
            for amending in &mut stage.amendments {
                let unplaced = ObjectId { namespace: String::new(), ..amending.id.clone() };
                ledger.amended.contains_key(&unplaced).then(|| amending.id = unplaced);
            }
        }
        self.hide_earlier_values(&old.redactor, ledger);
        self.find_suspects(ledger);
    }

    /// A manifest that is enforced while its successor waits may hold a value that the new revision has replaced.
    fn hide_earlier_values(&mut self, earlier: &Redactor, ledger: &mut Ledger) {
        let (redactor, mut earlier, mut others) = (Arc::make_mut(&mut self.redactor), earlier.clone(), String::new());
        ledger.hidden.iter().for_each(|value| earlier.learn(value.as_bytes()));
        let mut secrets = Vec::new();
        for (id, manifest) in ledger.inventory.iter().filter_map(|(id, entry)| Some((id, entry.previous.as_ref()?))) {
            if id.is(SECRET) { secrets.push(manifest.object()) } else { others.push_str(manifest.text()) }
        }
        let hidden: Vec<_> = earlier.beyond(redactor).filter(|it| others.contains(it)).map(String::from).collect();
        hidden.iter().for_each(|value| redactor.learn_derived(value));
        secrets.iter().for_each(|secret| redactor.learn_secret(secret));
        if hidden != ledger.hidden {
            ledger.edit().hidden = hidden;
        }
    }

    /// Marks the manifests to check before an upgrade changes anything. A first install has no good revision to spoil,
    /// and a single change fails by itself.
    fn find_suspects(&mut self, ledger: &Ledger) {
        let applied = |item: &Item| ledger.inventory.get(&item.id).and_then(|entry| entry.applied);
        let changed: Vec<_> = self.items().filter(|item| applied(item) != Some(item.hash)).collect();
        let is_upgrade = changed.len() > 1 && ledger.inventory.values().any(|entry| entry.applied.is_some());
        // A kind whose CRD changes too may know the field by the time its object's turn comes.
        let crds = changed.iter().filter(|item| item.id.is(CRD));
        let redefined: HashSet<_> = crds.filter_map(|crd| Some(crd.id.name.split_once('.')?.1.to_owned())).collect();
        for (_, component, item) in self.items_mut() {
            let previous = ledger.inventory.get(&item.id).and_then(|entry| entry.previous.as_ref());
            item.is_suspect = is_upgrade
                && applied(item) != Some(item.hash)
                && component.policy.mode() != Mode::DryRun
                && !redefined.contains(&item.id.group)
                && previous.is_none_or(|previous| compose::has_new_fields(&item.manifest.object(), &previous.object()));
        }
    }

    /// Has what is waiting out a failure tried again now, since its cause may have gone.
    pub fn retry_failed(&self) {
        let failed = self.items().filter(|item| item.progress.due.is_some()).map(|item| &item.bell);
        let hooks = self.stages.iter().filter_map(|stage| Some(&stage.hooks.as_ref()?.bell));
        failed.chain(hooks).for_each(|bell| bell.ring(Ring::Forced));
    }

    /// Two manifests can turn out to be one object, when their kind has no namespaces.
    pub fn refuse_duplicates(&mut self) {
        let mut seen = HashMap::new();
        for (_, _, item) in self.items_mut().filter(|(_, _, item)| item.is_located()) {
            if let Some(first) = seen.insert(item.id.clone(), item.manifest.origin.clone()) {
                item.refuse(Failure::lasting(format!("{first} is the same object")).during(ApplyResult::Duplicated));
            }
        }
    }

    /// What each item wants of its object, as other Works are to know it.
    pub fn wishes(&self) -> impl Iterator<Item = (&Item, Option<Hash>)> {
        let stages = self.content.components.iter().zip(&self.stages);
        stages.flat_map(|(component, stage)| {
            let items = stage.items.iter().filter(|item| item.defect.is_none());
            items.map(|item| (item, Some(item.hash).filter(|_| component.policy.mode() != Mode::DryRun)))
        })
    }
}
