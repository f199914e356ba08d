//! `--wait`. It succeeds only on evidence: a cluster has confirmed, and each that has not was away before its order.
//!
//! A cluster that goes offline with its order may only be an agent that restarts, so it is waited for.

pub mod removal;
pub mod rollout;

use anyhow::bail;
use fairlead_shared::api::Period;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::{
    connect::Hub,
    exit::Ending,
    output,
    presence::{self, Presence, Stale},
};

pub const UNSEEN: &str = "no hub has looked at it: run `hubctl doctor`";

/// The time has run out.
pub struct Late {
    stale: Option<Stale>,
}

impl Late {
    pub fn fail<T>(self, message: String) -> anyhow::Result<T> {
        let cause = self.stale.map(|stale| format!("\n{}", stale.message)).unwrap_or_default();
        bail!(Ending::TimedOut(message + &cause))
    }
}

/// Waits for `work`, and meanwhile says so if no hub looks after `object`.
pub async fn within<T>(
    hub: &Hub,
    object: &ObjectMeta,
    timeout: Period,
    work: impl Future<Output = T>,
) -> Result<T, Late> {
    let mut stale = None;
    let look_for_hub = async {
        loop {
            let now = Presence::read(hub).await.stale([object]);
            if stale.is_none() {
                output::warn(now.as_ref());
            }
            stale = now;
            tokio::time::sleep(presence::LOOK_EVERY).await;
        }
    };
    let ended = tokio::select! {
        ended = tokio::time::timeout(timeout.0, work) => ended.ok(),
        () = look_for_hub => None,
    };
    ended.ok_or(Late { stale })
}
