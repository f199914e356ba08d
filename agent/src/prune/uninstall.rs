//! The end of a Helm release: its hooks before and after its objects go, and Helm's own records of it.

use fairlead_shared::api::OnRemove;
use k8s_openapi::api::core::v1::Secret;

use super::Estate;
use crate::{
    apply::{Failure, Pass},
    release::{Hooks, Run, RunKind, Runner, When},
};

/// True once this part of the uninstall is over. After the last, the release has left the record.
pub async fn uninstall(pass: &Pass<'_>, estate: &mut Estate<'_>, key: &str, runner: &mut Runner, when: When) -> bool {
    let Some(released) = estate.ledger.releases.get(key).cloned() else { return true };
    // What stays, here or with another Bundle, is not being uninstalled, and what we never applied is not ours to wind up.
    let policies = estate.policies(&released.standing);
    if policies.together().on_remove != OnRemove::Keep
        && released.installed
        && !pass.member.releases.is_others(key, pass.bundle)
    {
        if !released.run.is_uninstall() {
            estate.ledger.edit().releases.entry(key.into()).and_modify(|it| it.run = Run::new(RunKind::Uninstall));
        }
        let hooks = Hooks { key, all: &released.farewell, policies: &policies };
        if !runner.advance(pass, hooks, when, estate.ledger).await {
            return false;
        }
        if when == When::After && released.inherited {
            if runner.waiting_for.is_some() && runner.bell.answer(&mut runner.progress.due).is_none() {
                return false;
            } else if let Err(failure) = forget(pass, &released.namespace, &released.name).await {
                runner.settle(pass, Err(failure));
                return false;
            }
        }
    }
    if when == When::After {
        estate.ledger.edit().releases.remove(key);
        pass.member.releases.set(key, pass.bundle, false);
    }
    true
}

/// Otherwise Helm, and the next install, would take the release to be there still.
async fn forget(pass: &Pass<'_>, namespace: &str, name: &str) -> Result<(), Failure> {
    let failed = |error| Failure::passing(format!("cannot delete Helm's records of release {name}: {error}"));
    for record in pass.member.releases.helm_records(namespace, name).await.map_err(failed)? {
        pass.actor.kube().await?.delete_unchanged::<Secret>(&record).await.map_err(failed)?;
    }
    Ok(())
}
