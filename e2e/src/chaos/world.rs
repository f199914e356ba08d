//! The parts that can fail: two hubs, and two members, each with an agent and its link.

use futures::future::join_all;

use super::{CONVERGENCE, MEMBERS, chart};
use crate::{Agent, ControlPlane, Hub, Process, Relay, Workspace, eventually_within};

pub struct World<'a> {
    pub hubs: [&'a Hub; 2],
    pub workspace: &'a Workspace<'a>,
    pub members: &'a [ControlPlane],
    pub links: Vec<Relay>,
    pub agents: Vec<Agent<'a>>,
}

impl<'a> World<'a> {
    pub async fn join(hubs: [&'a Hub; 2], workspace: &'a Workspace<'a>, members: &'a [ControlPlane]) -> Self {
        let ports = hubs.map(|hub| hub.listen.number());
        let links: Vec<_> = members.iter().map(|_| Relay::to_each(ports.to_vec())).collect();
        let join = async |index: usize| {
            chart::install_api(&members[index]).await;
            workspace.join_with(&members[index], links[index].addr(), MEMBERS[index], "env=chaos", &[]).await
        };
        let agents = join_all((0..members.len()).map(join)).await;
        Self { hubs, workspace, members, links, agents }
    }

    pub fn management(&self) -> &'a ControlPlane {
        &self.hubs[0].plane
    }

    /// The hubs and the agents.
    pub fn programs(&self) -> impl Iterator<Item = &Process> {
        self.hubs.iter().map(|hub| &hub.process).chain(self.agents.iter().map(|agent| &agent.process))
    }

    /// While no fault lasts, none of our programs may have ended.
    pub fn check_programs(&self) {
        assert!(self.programs().all(|process| process.exited().is_none()), "a hub or an agent has ended by itself");
        self.members.iter().chain([self.management()]).for_each(revive);
    }
}

/// Waits for a control plane that has no fault now, but may still be starting after its last.
pub async fn until_serving(plane: &ControlPlane) {
    eventually_within("the API server is ready", CONVERGENCE, || {
        revive(plane);
        plane.serves("/readyz")
    })
    .await;
}

/// An API server gives up if its etcd goes while it starts.
fn revive(plane: &ControlPlane) {
    if plane.api_server.exited().is_some() {
        plane.api_server.start();
    }
}
