//! `hubctl` and the dashboard on a large fleet. The floor is `kubectl get bundles`.

use fairlead_e2e::{Process, eventually, http_client};

use crate::{
    crowd::Crowd,
    measure::{documents, maps, median, resident, row, timed},
};

pub async fn run(crowd: &Crowd<'_>, bundle: &str) {
    let workspace = &crowd.workspace;
    let floor = median(5, async |_| timed(workspace.hub.plane.kubectl(&["get", "bundles"])).await).await;
    workspace.write("planned", &[("all.yaml", &documents(&maps("planned", 20, "planned")))]);
    let commands: [(usize, &[&str]); 4] = [
        (5, &["status"]),
        (3, &["status", bundle]),
        (3, &["why", bundle, "--cluster", "edge-7"]),
        (1, &["plan", "planned", "--to", "ring=main"]),
    ];
    for (tries, command) in commands {
        let took = median(tries, async |_| timed(workspace.hubctl(command)).await).await;
        row(&format!("`hubctl {}`", command.join(" ")), floor, took, "");
    }

    let (dashboard, client) = (Process::spawn(workspace.command(&["dashboard"])), http_client());
    let page = async || {
        let address = dashboard.log().lines().find(|line| line.starts_with("http"))?.to_owned();
        client.get(address).send().await.ok()?.error_for_status().ok()?.text().await.ok()
    };
    let first = timed(eventually("the dashboard serves", page)).await;
    let again = median(3, async |_| timed(page()).await).await;
    row(
        "`hubctl dashboard`, until its first page",
        floor,
        first,
        &format!("later pages {again:.1?}; {:.0} MiB", resident(&dashboard)),
    );
}
