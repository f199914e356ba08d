//! Fields on objects that a Work does not own.
//!
//! They are applied under a field manager of the Bundle's own, so the server merges lists by their keys, and takes away
//! what we added once we stop applying it. The values that we overwrite go into the record first.

use std::sync::Arc;

use fairlead_shared::{
    api::{Amendment, ApplyResult, Listing, Mode, ObjectRef},
    content::Component,
    fields::{self, FieldPath, Manager, Visit},
    json::{self, items},
    name::BundleName,
    object::{ObjectId, SECRET},
    redact::Redactor,
};
use serde_json::{Value, json};
use tokio::{sync::Notify, time::Instant};

use super::{
    AMENDER, Current, Effect, Failure, FailureKind, Gate, Pass, Progress, Verdict, Writer, compose, write::replace,
};
use crate::{
    drift::{self, Contest, Describer},
    member::{Bell, Deed, Live, Ring, Scope, Tracker},
    record::{Amended, Hash, Ledger, Standing},
};

const LOOKS: usize = 5;
/// Owns the values that were put back, which no longer belong to the Bundle.
const RESTORER: &str = "fairlead-restore";

fn manager(bundle: &BundleName) -> String {
    format!("{AMENDER}{bundle}")
}

pub struct Amending {
    pub id: ObjectId,
    pub amendment: Amendment,
    pub bell: Bell,
    pub progress: Progress,
    /// The target, and then the source of each copy.
    watched: Vec<(ObjectId, Tracker)>,
    /// The target as the server stored the fields with this hash.
    baseline: Option<(Hash, Arc<Live>)>,
    /// Of the target and the copied values when they were last judged.
    essence: Option<(Hash, Hash)>,
    contest: Contest,
}

fn identify(object: &ObjectRef, namespace: &str) -> ObjectId {
    ObjectId::new(&object.api_version, &object.kind, object.namespace.as_deref().unwrap_or(namespace), &object.name)
}

impl Amending {
    pub fn new(amendment: Amendment, component: &Component, work: &Arc<Notify>) -> Self {
        let (id, bell) = (identify(&amendment.target, &component.namespace), Bell::new(work));
        let (progress, watched, baseline, essence, contest) = Default::default();
        Self { id, amendment, bell, progress, watched, baseline, essence, contest }
    }

    pub async fn sync(
        &mut self,
        pass: &Pass<'_>,
        component: &Component,
        standing: Standing,
        ledger: &mut Ledger,
        gate: Gate,
        ring: Ring,
    ) {
        let is_dry_run = component.policy.mode() == Mode::DryRun;
        let applied = ledger.amended.get(&self.id).and_then(|amended| amended.applied);
        if gate == Gate::Closed
            && !is_dry_run
            && applied.is_none_or(|(amendment, _)| amendment != Hash::of_json(&self.amendment))
        {
            self.progress.verdict = Verdict::gated();
            return;
        }
        if ring == Ring::Forced {
            self.essence = None;
        }
        let mut result = Err(Failure::stale());
        for _ in 0..LOOKS {
            result = self.attempt(pass, component, &standing, ledger).await;
            if !result.as_ref().is_err_and(|failure| failure.kind == FailureKind::Stale) {
                break;
            }
            self.essence = None;
            self.watched.iter().take(1).for_each(|(_, target)| target.doubt());
        }
        if self.progress.settle(result, is_dry_run, pass.redactor) {
            pass.note(Deed::Failed, &self.id, &standing.api_version, None, &self.progress.verdict.message);
        }
    }

    /// Watches the target and the sources. Each is first read as the Work's account, which must be allowed to.
    async fn watch(&mut self, pass: &Pass<'_>, namespace: &str) -> Result<(), Failure> {
        let sources = self.amendment.copy.iter().map(|copy| copy.from.object());
        for object in [self.amendment.target.clone()].into_iter().chain(sources).skip(self.watched.len()) {
            let mut id = identify(&object, namespace);
            let Some(resource) = pass.locate(&object.api_version, &mut id).await? else {
                return Err(
                    Failure::passing(super::unserved(&object.api_version, &id)).during(ApplyResult::PreparingToProcess)
                );
            };
            let tracker = pass.member.watches.track(&resource, Scope::named(&id), &id, &self.bell);
            tracker.started().await;
            Writer { pass, id: &id, tracker: &tracker, manager: "" }.refresh().await?;
            self.watched.push((id, tracker));
        }
        self.id = self.watched[0].0.clone();
        Ok(())
    }

    /// The fields to apply, or what they are waiting for.
    async fn fields(&self, pass: &Pass<'_>, redactor: &mut Redactor) -> Result<Result<Value, String>, Failure> {
        let mut wanted = Value::Object(self.amendment.set.0.clone());
        for (copy, (id, tracker)) in self.amendment.copy.iter().zip(&self.watched[1..]) {
            let source = Writer { pass, id, tracker, manager: "" }.look().await?;
            let Some(value) = source.as_ref().and_then(|source| source.object.pointer(&copy.from.path)) else {
                return Ok(Err(format!("waiting for {} of {id}", copy.from.path)));
            };
            source.iter().filter(|_| id.is(SECRET)).for_each(|secret| redactor.learn_secret(&secret.object));
            json::set(&mut wanted, &copy.to, value.clone());
        }
        identify_as(&mut wanted, &self.id, &self.amendment.target.api_version);
        Ok(Ok(compose::normalise(&self.id, wanted)))
    }

    async fn attempt(
        &mut self,
        pass: &Pass<'_>,
        component: &Component,
        standing: &Standing,
        ledger: &mut Ledger,
    ) -> Result<Verdict, Failure> {
        self.watch(pass, &component.namespace).await?;
        let mut redactor = pass.redactor.clone();
        let wanted = match self.fields(pass, &mut redactor).await? {
            Ok(wanted) => wanted,
            Err(waiting) => return Ok(self.wait(waiting)),
        };
        let result = self.enforce(pass, component.policy.mode(), standing, ledger, &wanted, &redactor).await;
        result.map_err(|failure| Failure { message: redactor.scrub(failure.message), ..failure })
    }

    fn wait(&mut self, message: String) -> Verdict {
        self.essence = None;
        Verdict::waiting(message)
    }

    async fn enforce(
        &mut self,
        pass: &Pass<'_>,
        mode: Mode,
        standing: &Standing,
        ledger: &mut Ledger,
        wanted: &Value,
        redactor: &Redactor,
    ) -> Result<Verdict, Failure> {
        let (manager, (id, tracker), hash) = (manager(pass.bundle), &self.watched[0], Hash::of_json(wanted));
        let writer = Writer { pass, id, tracker, manager: &manager };
        let Some(current) = writer.look().await? else { return Ok(self.wait("waiting for it to exist".into())) };
        let essence = Some((drift::essence(&current.object), hash));
        if std::mem::replace(&mut self.essence, essence) == essence {
            return Ok(self.progress.verdict.clone());
        }
        let known = ledger.amended.get(id).filter(|amended| amended.uid == current.uid()).cloned();
        let is_applied = known.as_ref().and_then(|known| known.applied).is_some_and(|(_, fields)| fields == hash);
        let baseline = match self.baseline.clone().filter(|(of, _)| *of == hash && is_applied && mode != Mode::DryRun) {
            Some((_, baseline)) => Current::new(id, baseline)?,
            None => writer.apply(wanted, Some(&current), Effect::DryRun).await?,
        };
        let hides_values = self.watched.iter().any(|(id, _)| id.is(SECRET));
        let describer = Describer {
            live: &current.object,
            manifest: wanted,
            hides_values,
            is_others: false,
            redactor,
            earlier: &self.progress.verdict.drift,
        };
        let drift: Listing<_> = describer.describe(&fields::differences(&baseline.object, &current.object, &manager));
        if mode == Mode::DryRun {
            return Ok(Verdict::previewed(None, drift));
        }

        let blank =
            || Amended { standing: standing.clone(), uid: current.uid().into(), applied: None, earlier: Vec::new() };
        let mut amended = Amended { standing: standing.clone(), ..known.unwrap_or_else(blank) };
        let ours = Manager::applied(&baseline.object, &manager);
        let stored = if !is_applied {
            remember(&mut amended.earlier, ours, &current.object, &manager);
            ledger.edit().amended.insert(id.clone(), amended.clone());
            pass.save(ledger).await?;
            let dropped: Vec<_> = amended.earlier.extract_if(.., |(path, _)| !fields::contains(ours, path)).collect();
            let stored = writer.apply(wanted, Some(&put_back(writer, &dropped, &current).await?), Effect::Real).await?;
            pass.note(Deed::Updated, id, &standing.api_version, Some(stored.uid()), "amended");
            stored
        } else if drift.is_empty() {
            baseline
        } else if let Some(verdict) =
            drift::forbear((mode, &writer.pass.terms), &current.object, &drift, &mut self.contest, &mut self.progress)
        {
            return Ok(verdict);
        } else {
            // Another Bundle that had amended the same field has put back the value from before us both.
            let is_put_back =
                |path: &[String]| Manager::all(&current.object).any(|it| it.name() == RESTORER && it.owns(path));
            amended.earlier.retain(|(path, _)| !is_put_back(path));
            remember(&mut amended.earlier, ours, &current.object, &manager);
            let stored = writer
                .apply(wanted, Some(&current), Effect::Real)
                .await
                .inspect_err(|_| self.contest.retract(&drift))?;
            pass.note_repair(id, &standing.api_version, Some(stored.uid()), &drift.first);
            stored
        };
        amended.applied = Some((Hash::of_json(&self.amendment), hash));
        if ledger.amended.get(id) != Some(&amended) {
            ledger.edit().amended.insert(id.clone(), amended);
        }
        // Someone may undo the write before we look again, which would leave the target just as it was judged.
        self.essence = Some((drift::essence(&stored.object), hash));
        self.baseline = Some((hash, stored.live));
        self.progress.due = self.contest.rest(Instant::now());
        Ok(self.contest.verdict().unwrap_or_else(Verdict::applied))
    }
}

fn identify_as(object: &mut Value, id: &ObjectId, api_version: &str) {
    json::map_at(object, &[])
        .extend([("apiVersion".into(), api_version.into()), ("kind".into(), id.kind.clone().into())]);
    json::map_at(object, &["metadata"]).insert("name".into(), id.name.clone().into());
}

/// Notes the present value of each of `ours` that has not been noted before.
fn remember(earlier: &mut Vec<(FieldPath, Value)>, ours: &Value, target: &Value, manager: &str) {
    fields::walk(ours, &mut |path, is_leaf| {
        // What only other Bundles' amendments have put there is no value to go back to.
        let mut owners = Manager::all(target).filter(|owner| owner.owns(path)).peekable();
        let is_amended =
            owners.peek().is_some() && owners.all(|it| it.name().starts_with(AMENDER) && it.name() != manager);
        let value = fields::resolve(target, path).filter(|_| !is_amended).map(|(_, value)| value.clone());
        // Of a list item that we only add to, all that matters is whether it was there.
        let noted = match is_leaf {
            true => Some((path.to_vec(), value.unwrap_or_default())),
            false => Some(([path, &[".".into()]].concat(), value.map(|_| true).into()))
                .filter(|(own, _)| fields::contains(ours, own)),
        };
        if let Some(noted) = noted.filter(|(path, _)| earlier.iter().all(|(known, _)| known != path)) {
            earlier.push(noted);
        }
        Visit::Children
    });
}

/// Gives the fields that had a value before us that value again, and gives up our claim on them so that the next apply
/// does not take them away. A field that someone else has changed since is theirs.
async fn put_back(writer: Writer<'_>, earlier: &[(FieldPath, Value)], current: &Current) -> Result<Current, Failure> {
    let Some(index) = Manager::all(&current.object).position(|manager| manager.is_applier(writer.manager)) else {
        return Ok(current.clone());
    };
    let mut managed = json!(items(&current.object["metadata"]["managedFields"]));
    let mut steps = Vec::new();
    for (path, value) in earlier.iter().filter(|(_, value)| !value.is_null()) {
        if fields::remove(&mut managed[index]["fieldsV1"], path) {
            steps.extend(fields::resolve(&current.object, path).map(|(pointer, _)| replace(&pointer, value)));
        }
    }
    if managed != current.object["metadata"]["managedFields"] {
        steps.push(replace("/metadata/managedFields", &managed));
    }
    Writer { manager: RESTORER, ..writer }.patch(steps, current, Effect::Real).await
}

/// Undoes an amendment. There is nothing to undo on a target that has gone, or has been made anew.
pub async fn restore(pass: &Pass<'_>, id: &ObjectId, tracker: &Tracker, amended: &Amended) -> Result<(), Failure> {
    let (manager, api_version) = (manager(pass.bundle), &tracker.resource().api_version);
    let writer = Writer { pass, id, tracker, manager: &manager };
    let current = writer.read(pass.actor.kube().await?).await?;
    let Some(current) = current.filter(|current| current.uid() == amended.uid) else { return Ok(()) };
    let mut nothing = Value::Null;
    identify_as(&mut nothing, id, api_version);
    writer.apply(&nothing, Some(&put_back(writer, &amended.earlier, &current).await?), Effect::Real).await?;
    pass.note(Deed::Restored, id, api_version, Some(&amended.uid), "restored the fields that it had amended");
    Ok(())
}
