//! Waiting for a Bundle's revision to be Ready.

use std::{ops::ControlFlow, time::Duration};

use anyhow::{anyhow, bail};
use fairlead_shared::{
    api::{Bundle, BundleStatus, Period, RENDER_FAILED, ROLLED_BACK, ROLLED_OUT, condition},
    text::count,
};
use kube::ResourceExt;

use super::{UNSEEN, within};
use crate::{
    connect::Hub,
    exit::Ending,
    output::{self, Progress},
    presence::{Presence, Reason},
};

const LOOK_AGAIN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// The revision of the Bundle's spec.
    Latest,
    /// The earlier revision that it has been rolled back to.
    Earlier(u32),
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Done,
    Waiting(String),
    /// Waiting any longer could not help.
    Failed(String),
}

pub fn judge(bundle: &Bundle, goal: Goal) -> Verdict {
    if let Some(message) = bundle.unserved() {
        return Verdict::Waiting(message.into());
    }
    let Some(status) = bundle.observed() else { return Verdict::Waiting(UNSEEN.into()) };
    let Some(rolled_out) = condition(&status.conditions, ROLLED_OUT) else { return Verdict::Waiting(UNSEEN.into()) };
    let counts = &status.clusters;
    let message = rolled_out.message.clone();
    match goal {
        Goal::Latest if [RENDER_FAILED, ROLLED_BACK, "Halted", "Braked"].contains(&&*rolled_out.reason) => {
            return Verdict::Failed(message);
        }
        Goal::Earlier(revision) if status.revision != Some(revision) => {
            return Verdict::Failed(format!("its clusters are no longer to have revision {revision}"));
        }
        _ => {}
    }
    if counts.progressing + counts.pending > 0 {
        Verdict::Waiting(message)
    } else if counts.targeted == 0 || counts.ready + counts.offline < counts.targeted {
        Verdict::Failed(message)
    } else if !status.cut_off.is_empty() {
        let clusters = output::lines(&status.cut_off, ToString::to_string).join(", ");
        let revision = status.revision.unwrap_or_default();
        Verdict::Waiting(format!("{clusters} went offline with revision {revision}, before it was Ready"))
    } else if counts.ready == 0 {
        Verdict::Waiting("every cluster is offline".into())
    } else if goal == Goal::Latest && rolled_out.status != "True" {
        Verdict::Waiting(message)
    } else {
        Verdict::Done
    }
}

/// `applied` is the Bundle as this command has left it.
pub async fn until_rolled_out(hub: &Hub, applied: &Bundle, goal: Goal, timeout: Period) -> anyhow::Result<()> {
    let name = applied.name_any();
    let mut standing = Progress::new(UNSEEN);
    let ended = within(hub, &applied.metadata, timeout, until_confirmed(hub, applied, goal, &mut standing)).await;
    let BundleStatus { revision, clusters, .. } = ended.or_else(|late| {
        late.fail(format!("Bundle {name} has not rolled out after {timeout}: {standing}\nSee `hubctl why {name}`."))
    })??;
    drop(standing);
    if clusters.offline > 0 {
        output::tell(&format!("{} will get it on coming online", count(clusters.offline as usize, "offline cluster")));
    }
    if clusters.removing > 0 {
        output::tell(&format!("It is still being removed from {}", count(clusters.removing as usize, "cluster")));
    }
    output::say(&format!("Revision {} is Ready on {} clusters", revision.unwrap_or_default(), clusters.fraction()))
}

/// A status that a hub has written while we waited is current. One that was there before is so only if a hub runs.
async fn until_confirmed(
    hub: &Hub,
    applied: &Bundle,
    goal: Goal,
    standing: &mut Progress,
) -> anyhow::Result<BundleStatus> {
    loop {
        let status = until_done(hub, applied, goal, standing).await?;
        if applied.status.as_ref() != Some(&status) {
            return Ok(status);
        }
        match Presence::read(hub).await.stale([&applied.metadata]) {
            None => return Ok(status),
            Some(stale) if stale.reason == Reason::NotKnown => bail!(stale.message),
            Some(_) => standing.set("no hub has confirmed its last known state".into()),
        }
        tokio::time::sleep(LOOK_AGAIN).await;
    }
}

async fn until_done(hub: &Hub, applied: &Bundle, goal: Goal, standing: &mut Progress) -> anyhow::Result<BundleStatus> {
    let name = applied.name_any();
    let step = |bundle: Bundle| {
        if bundle.metadata.generation != applied.metadata.generation || bundle.uid() != applied.uid() {
            return ControlFlow::Break(Err(anyhow!("Bundle {name} has been changed again meanwhile")));
        }
        match (judge(&bundle, goal), bundle.observed()) {
            (Verdict::Done, _) => return ControlFlow::Break(Ok(bundle.status.unwrap_or_default())),
            (Verdict::Failed(why), _) => {
                return ControlFlow::Break(Err(Ending::Failed(format!("{why}\nSee `hubctl status {name}`.")).into()));
            }
            (Verdict::Waiting(why), Some(status)) => standing.count(&status.clusters, &why),
            (Verdict::Waiting(why), None) if why != UNSEEN => standing.set(why),
            (Verdict::Waiting(_), None) => {}
        }
        ControlFlow::Continue(())
    };
    hub.follow(&name, step).await
}
