//! `--wait` for a Bundle.

use std::ops::ControlFlow;

use anyhow::{anyhow, bail};
use fairlead_shared::{
    api::{Bundle, BundleStatus, Period, RENDER_FAILED, ROLLED_BACK, ROLLED_OUT, condition},
    name::BundleName,
    text::count,
};

use crate::{
    connect::Hub,
    exit::Ending,
    output::{self, Progress},
};

pub const UNSEEN: &str = "no hub has looked at it: run `hubctl doctor`";

/// With `is_rollback`, to be Ready at an earlier revision than the spec's is what is waited for.
pub async fn until_rolled_out(
    hub: &Hub,
    name: &BundleName,
    applied: &Bundle,
    timeout: Period,
    is_rollback: bool,
) -> anyhow::Result<()> {
    let mut standing = Progress::new(UNSEEN);
    let watch = hub.follow(name, |bundle: Bundle| {
        if bundle.metadata.generation > applied.metadata.generation {
            return ControlFlow::Break(Err(anyhow!("Bundle {name} has been changed again meanwhile")));
        }
        if let Some(message) = bundle.unserved() {
            standing.set(message.into());
            return ControlFlow::Continue(());
        }
        let status = bundle.status.filter(|status| Some(status.observed_generation) == applied.metadata.generation);
        status.map_or(ControlFlow::Continue(()), |status| judge(name, status, is_rollback, &mut standing))
    });
    let Ok(status) = tokio::time::timeout(timeout.0, watch).await else {
        bail!(Ending::TimedOut(format!(
            "Bundle {name} has not rolled out after {timeout}: {standing}\nSee `hubctl why {name}`."
        )));
    };
    drop(standing);
    let BundleStatus { revision, clusters, .. } = status?;
    if clusters.offline > 0 {
        output::tell(&format!("{} will get it on coming online", count(clusters.offline as usize, "offline cluster")));
    }
    output::say(&format!("Revision {} is Ready on {} clusters", revision.unwrap_or_default(), clusters.fraction()))
}

/// Breaks once waiting any longer could not help.
fn judge(
    name: &BundleName,
    status: BundleStatus,
    is_rollback: bool,
    standing: &mut Progress,
) -> ControlFlow<anyhow::Result<BundleStatus>> {
    let Some(rolled_out) = condition(&status.conditions, ROLLED_OUT) else { return ControlFlow::Continue(()) };
    let (counts, reason, message) = (&status.clusters, &*rolled_out.reason, &rolled_out.message);
    let is_over = [RENDER_FAILED, ROLLED_BACK, "Halted", "Braked"].contains(&reason) && !is_rollback;
    if rolled_out.status == "True" || is_rollback && counts.ready + counts.offline == counts.targeted {
        return ControlFlow::Break(Ok(status));
    } else if is_over || counts.progressing + counts.pending == 0 {
        return ControlFlow::Break(Err(Ending::Failed(format!("{message}\nSee `hubctl status {name}`.")).into()));
    }
    standing.count(counts, message);
    ControlFlow::Continue(())
}
