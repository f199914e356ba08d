//! The requests that change one object, or ask what a change would give.

use std::sync::Arc;

use bytes::Bytes;
use fairlead_shared::{
    api::ApplyResult,
    json::{self, items, text},
    kube::{APPLY_PATCH, ApiError, JSON_PATCH, Kube, Path},
    object::ObjectId,
};
use serde_json::{Value, json};

use super::{Failure, Pass, compose, marks, verdict::FailureKind};
use crate::{
    delete::{Case, Dependent, Permit, Policies, Purpose},
    member::{Live, Tracker, admission},
};

/// No object has this version. An apply that names a version creates the object if there is none, and conflicts if there
/// is one with another, so this makes it create-only without a read before it.
const NO_SUCH_VERSION: &str = "1";

/// An object as the server has it, as text to keep and as a tree to read.
#[derive(Clone)]
pub struct Current {
    pub live: Arc<Live>,
    pub object: Arc<Value>,
}

impl Current {
    pub fn new(id: &ObjectId, live: Arc<Live>) -> Result<Self, Failure> {
        Ok(Self { object: Arc::new(live.object().map_err(|error| Failure::api(id, &error))?), live })
    }

    pub fn uid(&self) -> &str {
        text(&self.object["metadata"]["uid"])
    }

    pub fn version(&self) -> &str {
        text(&self.object["metadata"]["resourceVersion"])
    }

    /// What it is waiting for, if it is being deleted.
    pub fn terminating(&self) -> Option<String> {
        let metadata = &self.object["metadata"];
        let finalizers: Vec<_> = items(&metadata["finalizers"]).iter().map(text).collect();
        metadata["deletionTimestamp"].is_string().then(|| match finalizers[..] {
            [] => "it is being deleted".into(),
            _ => format!("it is being deleted, and waits for finalizer {}", finalizers.join(", ")),
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Real,
    DryRun,
}

/// One object, as one Work and one field manager see it.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub pass: &'a Pass<'a>,
    pub id: &'a ObjectId,
    pub tracker: &'a Tracker,
    pub manager: &'a str,
}

impl Writer<'_> {
    /// The object from its watch, or from the server if the watch cannot say.
    pub async fn look(&self) -> Result<Option<Current>, Failure> {
        match self.tracker.known() {
            Some(known) => known.map(|live| Current::new(self.id, live)).transpose(),
            None => self.refresh().await,
        }
    }

    /// What is not served counts as absent here: the write that follows finds that out, and says so.
    pub async fn refresh(&self) -> Result<Option<Current>, Failure> {
        match self.read(self.pass.actor.kube().await?).await {
            Err(failure) if failure.kind == FailureKind::NotFound => Ok(None),
            read => read,
        }
    }

    /// As [`Writer::look`] or, if `afresh`, [`Writer::refresh`], but with the rights that the watches have. An account
    /// that was never allowed to make an object must not have to prove that there is none before its Work can go.
    pub async fn observe(&self, afresh: bool) -> Result<Option<Current>, Failure> {
        if afresh || self.tracker.known().is_none() {
            self.read(&self.pass.member.kube).await
        } else {
            self.look().await
        }
    }

    /// Fails if this version of the kind is not served.
    pub async fn read(&self, kube: &Kube) -> Result<Option<Current>, Failure> {
        let unread = |error| Failure::api(self.id, &error).during(ApplyResult::FailedToFindObjInMemberCluster);
        self.tracker.refresh(kube).await.map_err(unread)?.map(|live| Current::new(self.id, live)).transpose()
    }

    /// Applies to exactly `over`, or creates if that is `None`.
    pub async fn apply(&self, wanted: &Value, over: Option<&Current>, effect: Effect) -> Result<Current, Failure> {
        let mut wanted = wanted.clone();
        let metadata = json::map_at(&mut wanted, &["metadata"]);
        metadata.insert("resourceVersion".into(), over.map_or(NO_SUCH_VERSION, Current::version).into());
        metadata.extend(over.map(|over| ("uid".into(), over.uid().into())));
        self.send(self.path(effect).query("force", "true"), APPLY_PATCH, &wanted, effect).await
    }

    /// What `over` would be if [`Writer::update`] were called.
    pub async fn preview(&self, wanted: &Value, over: &Current) -> Result<Current, Failure> {
        let Some(strategy) = compose::outgrown_strategy(self.id, wanted, &over.object) else {
            return self.apply(wanted, Some(over), Effect::DryRun).await;
        };
        // The update takes two requests, and a dry run cannot build on another.
        let mut in_part = wanted.clone();
        compose::let_stand(&mut in_part, &over.object, &[format!("{strategy}/type")]);
        let mut result = Arc::unwrap_or_clone(self.apply(&in_part, Some(over), Effect::DryRun).await?.object);
        json::set(&mut result, strategy, wanted.pointer(strategy).cloned().unwrap_or_default());
        Current::new(self.id, Live::new(&json::bytes(&result)))
    }

    /// Applies to an object that exists, after clearing what would stand in the way.
    pub async fn update(&self, wanted: &Value, over: &Current) -> Result<Current, Failure> {
        let strategy = compose::outgrown_strategy(self.id, wanted, &over.object);
        let mut steps = Vec::from_iter(strategy.map(|pointer| replace(pointer, &wanted.pointer(pointer))));
        steps.extend(
            compose::absorbed(wanted, &over.object).map(|managed| replace("/metadata/managedFields", &managed)),
        );
        self.apply(wanted, Some(&self.patch(steps, over, Effect::Real).await?), Effect::Real).await
    }

    /// A JSON patch of exactly `over`. With no steps it makes no request.
    pub async fn patch(&self, mut steps: Vec<Value>, over: &Current, effect: Effect) -> Result<Current, Failure> {
        if steps.is_empty() {
            return Ok(over.clone());
        }
        steps.insert(0, replace("/metadata/resourceVersion", &over.version()));
        let patched = self.send(self.path(effect), JSON_PATCH, &steps.into(), effect).await;
        // The server runs the steps before it compares versions, so a stale patch can also fail as an invalid one.
        if patched.is_err() && self.refresh().await?.is_none_or(|now| now.version() != over.version()) {
            return Err(Failure::stale());
        }
        patched
    }

    /// Whether `wanted` would be valid as a new object. The server checks that before it finds the name taken.
    pub async fn could_create(&self, wanted: &Value) -> Result<(), Failure> {
        let path = self.tracker.resource().collection(&self.id.namespace).query("dryRun", "All");
        match self.pass.actor.kube().await?.post(&path.query("fieldValidation", "Strict"), wanted).await {
            Err(error) if !error.is_conflict() => Err(self.refused(&error, wanted)),
            _ => Ok(()),
        }
    }

    /// The case for deleting an object that the Work still wants, or that is its hook.
    pub async fn case(&self, current: &Current, purpose: Purpose, policies: Policies) -> Result<Case, Failure> {
        let Self { pass, id, .. } = *self;
        let census = pass.censuses.around(&pass.member.kube, id).await?;
        let dependents: Vec<Dependent> =
            census.dependents(id, &current.object, |_| false)?.into_iter().map(|(_, dependent)| dependent).collect();
        let marks = marks::Marks::of(id, &current.object);
        let claims = &pass.member.claims;
        let holder =
            marks.holder.clone().filter(|holder| holder != pass.bundle || pass.other_workspace(&marks).is_some());
        let user = claims.other_user(id, pass.bundle).or(holder).map(|bundle| (bundle, "ships it"));
        Ok(Case {
            id: id.clone(),
            uid: current.uid().into(),
            version: current.version().into(),
            purpose,
            policies: Policies { left_by_others: marks.on_remove, ..policies },
            keep_mark: marks.keep,
            is_taken_over: marks.adopted,
            is_beside_data: false,
            is_agents_namespace: pass.member.rights.is_own_namespace(id),
            other_bundle: user.or(claims.rehearser(id).map(|bundle| (bundle, "has it in a DryRun"))),
            hold: marks::hold(&current.object, &pass.terms),
            is_undecided: pass.terms.by_member,
            is_approved: pass.terms.prune_now,
            needed_by: None,
            dependents,
        })
    }

    /// Deletes exactly the version of the object that the permit is for, and says whether it is gone already.
    pub async fn delete(&self, permit: Permit, propagation: &str) -> Result<bool, Failure> {
        let options = json!({"propagationPolicy": propagation, "preconditions": permit.preconditions()});
        let deleted = self.pass.actor.kube().await?.delete(&self.tracker.resource().path(self.id), &options).await;
        self.tracker.doubt();
        // What stays for now is answered with itself, and a time of deletion.
        let answer: Value =
            json::parse(&deleted.map_err(|error| self.refused(&error, &Value::Null))?.unwrap_or_default())
                .unwrap_or_default();
        Ok(answer["metadata"]["deletionTimestamp"].is_null())
    }

    /// Creates the object, and before that its namespace if that is `makeable` and missing.
    pub async fn create(&self, wanted: &Value, makeable: Option<&str>) -> Result<Current, Failure> {
        match self.apply(wanted, None, Effect::Real).await {
            Err(failure) if failure.kind == FailureKind::NoNamespace && makeable == Some(&self.id.namespace) => {
                let makeable = &self.id.namespace;
                let metadata = json!({"name": makeable, "annotations": {marks::MADE_FOR: self.pass.bundle}});
                let namespaces = Path::collection("v1", "namespaces", "");
                match self.pass.actor.kube().await?.post(&namespaces, &json!({"metadata": metadata})).await {
                    Err(error) if !error.is_conflict() => {
                        self.pass.refusers.lock().extend(admission::refusers(&error));
                        Err(Failure::lasting(format!("cannot create namespace {makeable}: {error}")))
                    }
                    _ => self.apply(wanted, None, Effect::Real).await,
                }
            }
            created => created,
        }
    }

    pub async fn send(&self, path: Path, kind: &'static str, body: &Value, effect: Effect) -> Result<Current, Failure> {
        let answer: Bytes =
            self.pass.actor.kube().await?.patch(&path, kind, body).await.map_err(|error| self.refused(&error, body))?;
        Current::new(self.id, if effect == Effect::Real { self.tracker.answered(&answer) } else { Live::new(&answer) })
    }

    fn refused(&self, error: &ApiError, sent: &Value) -> Failure {
        self.pass.refusers.lock().extend(admission::refusers(error));
        Failure::api_about(self.id, error, sent, self.pass.redactor)
    }

    pub fn path(&self, effect: Effect) -> Path {
        let path = self.tracker.resource().path(self.id).query("fieldManager", self.manager);
        if effect == Effect::DryRun { path.query("dryRun", "All") } else { path }
    }
}

/// One step of a JSON patch.
pub fn replace(pointer: &str, value: &impl serde::Serialize) -> Value {
    json!({"op": "replace", "path": pointer, "value": value})
}
