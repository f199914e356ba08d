//! Runs a release's hooks one after another, as Helm does: each is created, and a Job or Pod is waited for.
//!
//! A hook's object is in no inventory. It is not repaired or pruned, and only its own delete policy deletes it.

use std::sync::Arc;

use fairlead_shared::{
    api::{ApplyResult, State},
    content::{Hook, HookDeletion},
    json::{self, text},
    object::{JOB, ObjectId},
};
use tokio::sync::Notify;

use super::{Released, Run, When};
use crate::{
    apply::{Current, Failure, FailureKind, MANAGER, Pass, Progress, Verdict, Writer, compose, marks::Marks},
    delete::{Decision, Policies, Purpose, may_delete},
    health::{Health, PodWatch, Rules, UNSEEN},
    member::{Bell, Deed, Ring, Scope, Seen, Tracker},
    record::Ledger,
};

const RUN: &str = "fairlead.dev/hook-run";

pub struct Runner {
    pub bell: Bell,
    pub progress: Progress,
    /// The hook that the release is waiting for, if it is waiting for one.
    pub waiting_for: Option<ObjectId>,
    tracker: Option<(ObjectId, Tracker)>,
    pods: Option<PodWatch>,
}

/// A release's hooks, and the policies under which their delete policies are followed.
#[derive(Clone, Copy)]
pub struct Hooks<'a> {
    /// The release's, in the record.
    pub key: &'a str,
    pub all: &'a [Hook],
    pub policies: &'a Policies,
}

enum Outcome {
    Waiting(String),
    Succeeded,
    Failed(String),
}

impl Runner {
    pub fn new(work: &Arc<Notify>) -> Self {
        Self { bell: Bell::new(work), progress: Progress::default(), waiting_for: None, tracker: None, pods: None }
    }

    /// Keeps the watch of the last revision's runner, so that a hook which is still running is seen to end.
    pub fn succeed(&mut self, old: Self) {
        (self.bell, self.tracker) = (old.bell, old.tracker);
        self.bell.mark(Ring::Forced);
    }

    /// Turns a wait that is over into a ring, so that it is not due again and again in passes that do not get this far.
    pub fn keep_ring(&mut self) {
        self.bell.answer(&mut self.progress.due).inspect(|ring| self.bell.mark(*ring));
    }

    /// Takes one phase of the release's run as far as it can go now. True once it is over.
    pub async fn advance(
        &mut self,
        pass: &Pass<'_>,
        Hooks { key, all, policies }: Hooks<'_>,
        when: When,
        ledger: &mut Ledger,
    ) -> bool {
        let Some(released) = ledger.releases.get(key).filter(|it| !it.run.phases[when as usize].over) else {
            return true;
        };
        if self.bell.answer(&mut self.progress.due).is_none() && self.waiting_for.is_some() {
            return false;
        }
        if self.progress.due.is_some() && released.run.is_uninstall() {
            return false;
        }
        let hooks: Vec<_> = all.iter().filter(|hook| hook.events.contains(&released.run.event(when))).collect();
        let result = self.run(pass, key, &hooks, policies, when, ledger).await;
        if result.as_ref().is_ok_and(Option::is_none) {
            (self.waiting_for, self.tracker, self.pods, self.progress) = Default::default();
            return true;
        }
        self.settle(pass, result.map(|verdict| verdict.unwrap_or_else(Verdict::applied)));
        false
    }

    /// Reports something that keeps the release from going on.
    pub fn settle(&mut self, pass: &Pass<'_>, result: Result<Verdict, Failure>) {
        let id = self.waiting_for.get_or_insert_with(|| ObjectId::new("", "Release", "", "hooks"));
        if self.progress.settle(result, false, pass.redactor) {
            let api_version = self.tracker.as_ref().map_or("", |(_, tracker)| &tracker.resource().api_version);
            pass.note(Deed::Failed, id, api_version, None, &self.progress.verdict.message);
        }
    }

    async fn run(
        &mut self,
        pass: &Pass<'_>,
        key: &str,
        hooks: &[&Hook],
        policies: &Policies,
        when: When,
        ledger: &mut Ledger,
    ) -> Result<Option<Verdict>, Failure> {
        let edit = |ledger: &mut Ledger, change: &dyn Fn(&mut Released)| {
            _ = ledger.edit().releases.entry(key.into()).and_modify(change)
        };
        while let Some(hook) = hooks.get(ledger.releases[key].run.phases[when as usize].finished) {
            pass.save(ledger).await?;
            let Released { run, namespace, .. } = ledger.releases[key].clone();
            let (phase, name) = (run.phases[when as usize], json::text(&serde_json::json!(run.event(when))).to_owned());
            self.follow(pass, hook).await?;
            if let Some(failure) = run.failure {
                let failed = hooks[..phase.finished].iter().map(|hook| (hook, HookDeletion::HookSucceeded));
                self.clean(
                    pass,
                    policies,
                    failed.chain([(hook, HookDeletion::HookFailed)]).collect(),
                    &format!("{}-{name}", run.id),
                )
                .await?;
                let message = format!("{name} hook {}: {failure}", hook.manifest.origin);
                if ledger.releases[key].run.is_uninstall() {
                    // No new revision will come to start another run, so this one tries the hook again.
                    edit(ledger, &|it| {
                        (it.run.id, it.run.failure) = (fairlead_shared::random::unique(), None);
                        it.run.phases[when as usize].created = phase.finished;
                    });
                    return Err(Failure::lasting(message));
                }
                return Ok(Some(Verdict::new(State::Failed, "HookFailed", ApplyResult::FailedToApply, message)));
            }
            match self
                .step(pass, hook, policies, &namespace, &format!("{}-{name}", run.id), phase.created > phase.finished)
                .await?
            {
                (Outcome::Succeeded, _) => edit(ledger, &|it| {
                    let phase = &mut it.run.phases[when as usize];
                    (phase.finished, phase.created) = (phase.finished + 1, phase.finished + 1);
                }),
                (Outcome::Failed(why), _) => {
                    edit(ledger, &|it| it.run.failure = Some(pass.redactor.scrub(why.clone())))
                }
                (Outcome::Waiting(why), is_created) => {
                    if is_created && phase.created == phase.finished {
                        edit(ledger, &|it| it.run.phases[when as usize].created += 1);
                    }
                    return Ok(Some(Verdict::waiting(format!("{name} hook: {why}"))));
                }
            }
        }
        let run: &Run = &ledger.releases[key].run;
        let token = format!("{}-{}", run.id, json::text(&serde_json::json!(run.event(when))));
        if !hooks.is_empty() {
            pass.save(ledger).await?;
            self.clean(
                pass,
                policies,
                hooks.iter().rev().map(|hook| (hook, HookDeletion::HookSucceeded)).collect(),
                &token,
            )
            .await?;
        }
        edit(ledger, &|it| {
            it.run.phases[when as usize].over = true;
            it.installed = true;
        });
        Ok(None)
    }

    async fn follow(&mut self, pass: &Pass<'_>, hook: &Hook) -> Result<(), Failure> {
        let object = hook.manifest.object();
        let (mut id, api_version) = (ObjectId::of(&object), text(&object["apiVersion"]));
        self.waiting_for = Some(id.clone());
        let resource = pass
            .locate(api_version, &mut id)
            .await?
            .ok_or_else(|| Failure::passing(crate::apply::unserved(api_version, &id)))?;
        if self.tracker.as_ref().is_none_or(|(followed, tracker)| *followed != id || *tracker.resource() != resource) {
            let tracker = pass.member.watches.track(&resource, Scope::named(&id), &id, &self.bell);
            tracker.started().await;
            (self.tracker, self.pods) = (Some((id, tracker)), None);
        }
        Ok(())
    }

    /// Looks at the followed hook and does the next thing for it. Also says whether this run's object has been created.
    async fn step(
        &mut self,
        pass: &Pass<'_>,
        hook: &Hook,
        policies: &Policies,
        namespace: &str,
        token: &str,
        was_created: bool,
    ) -> Result<(Outcome, bool), Failure> {
        let Some((id, tracker)) = &self.tracker else { return Err(Failure::stale()) };
        let writer = Writer { pass, id, tracker, manager: MANAGER };
        let is_this_runs = |current: &Current| current.object["metadata"]["annotations"][RUN] == token;
        let mut wanted = compose::normalise(id, hook.manifest.object());
        json::map_at(&mut wanted, &["metadata", "annotations"]).insert(RUN.into(), token.into());
        let last =
            if let Seen::Left(live) = tracker.seen() { Current::new(id, live).ok().filter(is_this_runs) } else { None };

        let doubt = |failure: &Failure| _ = (failure.kind == FailureKind::Stale).then(|| tracker.doubt());
        let (current, is_there) = match (writer.look().await?, last) {
            (Some(current), _) if is_this_runs(&current) => (current, true),
            (_, Some(last)) => (last, false),
            // Its TTL removed it while we were not watching. Only a person can say whether it may run twice.
            (None, None) if was_created && !wanted["spec"]["ttlSecondsAfterFinished"].is_null() => {
                return Ok((Outcome::Failed(UNSEEN.into()), true));
            }
            (None, None) => {
                let created = writer.create(&wanted, Some(namespace)).await.inspect_err(doubt)?;
                pass.note(
                    Deed::Created,
                    id,
                    &tracker.resource().api_version,
                    Some(created.uid()),
                    &format!("hook {}", hook.manifest.origin),
                );
                (created, true)
            }
            (Some(old), _) => {
                if let Some(why) = old.terminating() {
                    return Ok((Outcome::Waiting(why), false));
                } else if old.object["metadata"]["annotations"]["helm.sh/hook"].is_null()
                    && Marks::of(id, &old.object).holder.as_ref() != Some(pass.bundle)
                {
                    return Err(Failure::lasting("something that is not a hook already has this hook's name"));
                }
                let case = writer.case(&old, Purpose::Hook, policies.clone()).await?;
                match may_delete(&case) {
                    Decision::Delete(permit) if hook.deletions.contains(&HookDeletion::BeforeHookCreation) => {
                        writer.delete(permit, "Background").await?;
                        self.bell.ring(Ring::Forced);
                        return Ok((Outcome::Waiting("its last run is being deleted".into()), false));
                    }
                    Decision::Wait(obstacle) => {
                        return Err(Failure::passing(format!("its last run stays, since {obstacle}")));
                    }
                    Decision::Keep(why) if runs(id) => {
                        return Err(Failure::lasting(format!(
                            "its last run is to be kept, since {why}, and is in the way: delete it by hand"
                        )));
                    }
                    Decision::Delete(_) if runs(id) => {
                        return Err(Failure::lasting(
                            "its last run is still there, and its delete policy lacks before-hook-creation",
                        ));
                    }
                    // It is there, and the Bundle that ships it decides what it holds.
                    Decision::Keep(_) if case.other_bundle.is_some() => return Ok((Outcome::Succeeded, true)),
                    Decision::Keep(_) | Decision::Delete(_) => {}
                }
                (writer.update(&wanted, &old).await.inspect_err(doubt)?, true)
            }
        };
        self.pods.take_if(|pods| !pods.is_for(current.uid()));
        if is_there && id.is(JOB) && self.pods.is_none() {
            self.pods = PodWatch::start(&pass.member.kube, id, &current.object, &self.bell);
        }
        let with_cause = |why: String| {
            self.pods.as_ref().and_then(PodWatch::cause).map_or(why.clone(), |cause| format!("{why}; {cause}"))
        };
        let outcome = match Rules::default().assess(id, &current.object) {
            _ if !runs(id) => Outcome::Succeeded,
            Health::Failed(why) => Outcome::Failed(with_cause(why)),
            Health::NotYet(why) if is_there => Outcome::Waiting(with_cause(why)),
            Health::NotYet(_) => Outcome::Failed("it was deleted before it finished".into()),
            _ => Outcome::Succeeded,
        };
        Ok((outcome, true))
    }

    /// Deletes this run's object of each hook that has the policy beside it.
    async fn clean(
        &mut self,
        pass: &Pass<'_>,
        policies: &Policies,
        hooks: Vec<(&&Hook, HookDeletion)>,
        token: &str,
    ) -> Result<(), Failure> {
        for (hook, _) in hooks.iter().filter(|(hook, policy)| hook.deletions.contains(policy)) {
            self.follow(pass, hook).await?;
            let Some((id, tracker)) = &self.tracker else { continue };
            let writer = Writer { pass, id, tracker, manager: MANAGER };
            let is_left =
                |it: &Current| it.object["metadata"]["annotations"][RUN] == token && it.terminating().is_none();
            if let Some(current) = writer.look().await?.filter(is_left)
                && let Decision::Delete(permit) =
                    may_delete(&writer.case(&current, Purpose::Hook, policies.clone()).await?)
            {
                writer.delete(permit, "Background").await?;
            }
        }
        Ok(())
    }
}

fn runs(id: &ObjectId) -> bool {
    id.is(JOB) || id.is(("", "Pod"))
}
