//! `fairlead-agent`, on a member.

use std::{
    fmt::Display,
    sync::atomic::{AtomicUsize, Ordering},
};

use crate::{ControlPlane, Port, Process, Request, command, program, programs::configure};

pub struct Agent<'a> {
    pub process: Process,
    pub member: &'a ControlPlane,
    /// Its `--system-namespace`, and also the user that it is in the audit log.
    pub namespace: String,
    pub kubeconfig: std::path::PathBuf,
    admin: Port,
}

impl<'a> Agent<'a> {
    /// Starts an agent with a namespace that no other has. It does not wait for it to join.
    pub fn spawn(member: &'a ControlPlane, hub: impl Display, cluster: &str, token: &str, flags: &[&str]) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let namespace = format!("fairlead-agent-{}", NEXT.fetch_add(1, Ordering::Relaxed));
        Self::spawn_in(&namespace, member, hub, cluster, token, flags)
    }

    pub fn spawn_in(
        namespace: &str,
        member: &'a ControlPlane,
        hub: impl Display,
        cluster: &str,
        token: &str,
        flags: &[&str],
    ) -> Self {
        let (admin, kubeconfig) = (Port::reserve(), member.kubeconfig_for(namespace));
        let mut agent = command(program("fairlead-agent"));
        agent.env("KUBECONFIG", &kubeconfig).env("FAIRLEAD_TOKEN", token);
        agent.args(["--hub", &hub.to_string(), "--cluster", cluster, "--admin-listen", &admin.to_string()]);
        agent.args(["--system-namespace", namespace]);
        configure(&mut agent, flags);
        Self {
            process: Process::spawn(agent).show_log_on_panic(),
            member,
            namespace: namespace.into(),
            kubeconfig,
            admin,
        }
    }

    pub async fn admin(&self, path: &str) -> Option<String> {
        super::admin(&self.admin, path).await
    }

    pub async fn metric(&self, series: &str) -> u64 {
        super::metric(&self.admin, &format!("fairlead_agent_{series}")).await
    }

    /// Every request so far, but for the renewals of its Lease, its watches, and its look at the member's APIs when
    /// any test changes them.
    pub fn requests(&self) -> Vec<Request> {
        let mut requests = self.member.requests(&self.namespace);
        requests.retain(|request| {
            request.resource != "leases"
                && request.verb != "watch"
                && !["/api", "/apis", "/version"].contains(&&*request.uri)
        });
        requests
    }
}
