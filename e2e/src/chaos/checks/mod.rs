//! What must hold throughout a run, and at the end of each round.
//!
//! The checks read every write to each control plane from its etcd, so nothing escapes them by being brief.

mod convergence;
mod findings;
mod member;
mod readiness;
mod secrecy;

use fairlead_shared::kube::Kube;
use futures::future::join_all;

use self::{findings::Findings, member::Member, readiness::Claims, secrecy::Secrecy};
use super::{releases::Releases, shipping::Shipper, world::World};
use crate::{
    ControlPlane,
    control_plane::{Change, History},
    eventually,
};

/// How much has been checked.
#[derive(Clone, Copy, Debug)]
pub struct Totals {
    /// Of objects on a member whose UID was followed, and how often one was compared.
    pub objects: usize,
    pub comparisons: usize,
    /// Of statuses that were compared with a member's history.
    pub ready_works: usize,
    pub rolled_out_bundles: usize,
    /// Of stored objects, logs and outputs that were searched for passwords.
    pub texts: usize,
}

pub struct Checks {
    management: Kube,
    management_history: History,
    members: Vec<Member>,
    claims: Claims,
    secrecy: Secrecy,
    findings: Findings,
}

impl Checks {
    pub fn new(world: &World) -> Self {
        let management = world.management();
        Self {
            management: management.kube(),
            management_history: management.history(),
            members: world.members.iter().enumerate().map(|(index, plane)| Member::new(index, plane)).collect(),
            claims: Claims::new(management.kube()),
            secrecy: Secrecy::new(),
            findings: Findings::default(),
        }
    }

    /// Checks all that has been written since the last call. An error says what could not be read yet.
    pub async fn audit(&mut self, releases: &Releases, shipper: &Shipper) -> Result<(), String> {
        // The hub's side is read first. What a status says must have happened on the member before it was written, and
        // so is in what is read from the member afterwards.
        let on_hub = self.management_history.catch_up().await;
        for change in on_hub.iter().flatten() {
            self.secrecy.search_stored("the management cluster", change, &mut self.findings);
            self.claims.note(change, shipper);
        }
        let on_members = join_all(self.members.iter_mut().map(|member| member.history.catch_up())).await;
        for (member, changes) in self.members.iter_mut().zip(&on_members) {
            if let Ok(changes) = changes {
                member.follow(changes, releases, &mut self.secrecy, &mut self.findings);
            }
        }
        on_members.into_iter().try_for_each(|changes| changes.map(drop))?;
        self.claims.verify(&self.members, &mut self.findings).await?;
        on_hub.map(drop)
    }

    /// To be called once the member's API server has stopped, since a restore erases the end of its history.
    pub async fn before_restore(&mut self, member: usize, releases: &Releases) {
        let changes = catch_up(&mut self.members[member].history).await;
        self.members[member].follow(&changes, releases, &mut self.secrecy, &mut self.findings);
    }

    /// To be called before the member's API server starts again.
    pub async fn after_restore(&mut self, member: usize, plane: &ControlPlane) {
        let mut history = plane.history();
        let stored = catch_up(&mut history).await;
        self.members[member].go_back(history, &stored);
    }

    /// For a Bundle whose Work is about to be lost. If it leaves the member before the hub has written the Work again,
    /// nothing can order its removal.
    pub fn allow_orphan(&mut self, member: usize, bundle: &str) {
        self.members[member].possible_orphans.insert(bundle.into());
    }

    /// To be called once the fleet has converged, and just before the members' snapshots are taken.
    pub async fn end_round(&mut self, world: &World<'_>, releases: &Releases) {
        self.secrecy.search_output(world, &mut self.findings).await;
        for member in &mut self.members {
            member.end_round(releases);
        }
    }

    /// Panics if any check has failed.
    pub fn conclude(self) -> Totals {
        self.findings.assert_none();
        Totals {
            objects: self.members.iter().map(|member| member.followed).sum(),
            comparisons: self.members.iter().map(|member| member.comparisons).sum(),
            ready_works: self.claims.ready_works,
            rolled_out_bundles: self.claims.rolled_out_bundles,
            texts: self.secrecy.texts,
        }
    }
}

/// Waits for an etcd that may still be starting.
async fn catch_up(history: &mut History) -> Vec<Change> {
    let history = tokio::sync::Mutex::new(history);
    eventually("etcd answers", || async { history.lock().await.catch_up().await }).await
}
