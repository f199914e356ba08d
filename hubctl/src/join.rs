//! `hubctl join`: a token, the agent's chart on the member, and the wait until it is online.
//!
//! The chart is built in and installed by the real Helm, so `helm uninstall` and a later Bundle know the release.

use std::{
    io::Write,
    ops::ControlFlow,
    process::{Command, Stdio},
};

use anyhow::{Context, bail, ensure};
use fairlead_shared::{
    address::Address,
    api::{Cluster, Period},
    json,
    kube::Kube,
    name::{ClusterName, Workspace},
    token::Token,
};
use include_dir::{Dir, include_dir};
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use crate::{
    connect,
    exit::Ending,
    output::{self, Progress},
    presence::Presence,
    token,
};

static CHART: Dir = include_dir!("$CARGO_MANIFEST_DIR/../deploy/charts/fairlead-agent");
pub const RELEASE: &str = "fairlead-agent";

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  hubctl join --context edge-1 --cluster edge-1 --label env=prod\n  \
                        hubctl join --cluster edge-2 --print > agent.yaml\n\n\
                        --context is the member here. The hub is in the current context, or in --hub-context.")]
pub struct Options {
    /// The cluster's name on the hub
    #[arg(long, value_name = "NAME")]
    cluster: ClusterName,
    #[command(flatten)]
    terms: token::Terms,
    /// Print the manifests, token included, and install nothing
    #[arg(long)]
    print: bool,
    /// Give this member a name that another has, as after a rebuild. The other loses its access
    #[arg(long)]
    replace: bool,
    /// The kubeconfig context of the management cluster [default: the current one]
    #[arg(long, value_name = "NAME")]
    hub_context: Option<String>,
    /// The address that the agent dials [default: the first that the hub advertises]
    #[arg(long, value_name = "HOST:PORT")]
    hub: Option<Address>,
    /// The agent's image [default: the one that the hub names]
    #[arg(long)]
    image: Option<String>,
    /// The agent's namespace on the member
    #[arg(long, value_name = "NAME", default_value = "fairlead-agent")]
    agent_namespace: Workspace,
    /// A file of further values for the agent's chart
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Vec<std::path::PathBuf>,
    /// How long to wait
    #[arg(long, value_name = "TIME", default_value = "5m")]
    timeout: Period,
}

pub async fn run(options: Options, member: &connect::Options) -> anyhow::Result<()> {
    ensure!(options.print || member.context.is_some(), "name the member with --context, or give --print");
    let mut management = member.clone();
    management.context = options.hub_context.clone();
    let (hub, name) = (management.open().await?, &options.cluster);
    let published = hub.published(&Presence::read(&hub).await).await?;
    let image = options.image.clone().or(published.agent_image.clone());
    let image = image.context("the hub names no image for agents: give --image")?;
    let address = options.hub.as_ref().map_or(published.address.clone(), ToString::to_string);

    let existing: Option<Cluster> = hub.find(name).await?;
    let own_id =
        if options.print { None } else { joined_id(&member.open().await?.kube, &options.agent_namespace).await? };
    let taken_id = existing.as_ref().and_then(|cluster| cluster.spec.id.as_ref());
    let is_taken = taken_id.is_some() && taken_id != own_id.as_ref();
    ensure!(
        !is_taken || options.replace,
        "another member has joined as {name}. If this one takes its place, give --replace"
    );

    let token = token::create(&hub, &published, &options.terms, Some(name.clone()), 1).await?;
    let installed = helm(&options, member, &token, json!({"hub": address, "cluster": name, "image": split(&image)}));
    if installed.is_err() {
        token::revoke(&hub, &token.id()).await?;
    }
    if options.print {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": options.agent_namespace}});
        let manifests = installed?;
        return output::documents([(None, namespace)].into_iter()).and_then(|()| output::print(&manifests));
    }
    installed?;
    let mut progress = Progress::new("");
    progress.set(format!("Installed the agent; waiting for it to reach {address}"));
    let earlier = existing.as_ref().and_then(Cluster::connection);
    let online =
        hub.follow(name, |cluster: Cluster| match cluster.offline().is_none() && cluster.connection() != earlier {
            true => ControlFlow::Break(Ok(())),
            false => ControlFlow::Continue(()),
        });
    let Ok(online) = tokio::time::timeout(options.timeout.0, online).await else {
        let (context, namespace) = (member.context.as_deref().unwrap_or_default(), &options.agent_namespace);
        let kubectl = format!("kubectl --context {} -n {namespace}", output::quoted(context));
        bail!(Ending::TimedOut(format!(
            "cluster {name} is not online after {}. See `{kubectl} describe pods` and `{kubectl} logs -l app.kubernetes.io/name={RELEASE}`",
            options.timeout
        )));
    };
    drop(progress);
    online?;
    output::say(&format!("Cluster {name} has joined"))
}

/// The id of the Cluster that the member's agent has joined as.
async fn joined_id(member: &Kube, namespace: &str) -> anyhow::Result<Option<String>> {
    let secret = member.get::<Secret>(namespace, "fairlead-identity").await.context("cannot use the member")?;
    let membership = secret.and_then(|it| json::parse::<Value>(&it.data?.get("membership.json")?.0).ok());
    Ok(membership.and_then(|it| Some(it["id"].as_str()?.into())))
}

fn split(image: &str) -> Value {
    let name = image.rfind('/').map_or(0, |slash| slash + 1);
    match image[name..].find(':') {
        Some(colon) => json!({"repository": image[..name + colon], "tag": image[name + colon + 1..]}),
        None => json!({"repository": image}),
    }
}

/// The token goes by standard input, since others can read arguments.
fn helm(options: &Options, member: &connect::Options, token: &Token, mut values: Value) -> anyhow::Result<String> {
    let chart = tempfile::tempdir()?;
    CHART.extract(chart.path())?;
    let mut helm = Command::new("helm");
    if options.print {
        helm.arg("template");
    } else {
        helm.args(["upgrade", "--install", "--create-namespace", "--reset-then-reuse-values"]);
        // The agent may have been applied from --print, or upgraded by a Bundle.
        helm.args(["--take-ownership", "--server-side=true", "--force-conflicts"]);
        helm.args(member.context.iter().map(|context| format!("--kube-context={context}")));
        member.kubeconfig.iter().for_each(|file| _ = helm.arg("--kubeconfig").arg(file));
    }
    helm.arg(RELEASE).arg(chart.path()).args(["--namespace", &options.agent_namespace, "--values", "-"]);
    options.values.iter().for_each(|file| _ = helm.arg("--values").arg(file));
    let started = helm.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut helm = started.context("this needs helm on PATH")?;
    values["token"] = token.reveal().into();
    // If it ends without reading, it says why.
    let _ = helm.stdin.take().map(|mut input| input.write_all(&json::bytes(&values)));
    let ended = helm.wait_with_output()?;
    ensure!(
        ended.status.success(),
        "helm: {}",
        String::from_utf8_lossy(&ended.stderr).trim().replace(&token.reveal(), "[token]")
    );
    Ok(String::from_utf8_lossy(&ended.stdout).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_split_so_that_a_colon_joins_it_again() {
        assert_eq!(split("host:5000/agent"), json!({"repository": "host:5000/agent"}));
        assert_eq!(
            split("host:5000/agent:1@sha256:ab"),
            json!({"repository": "host:5000/agent", "tag": "1@sha256:ab"})
        );
        assert_eq!(split("agent@sha256:ab"), json!({"repository": "agent@sha256", "tag": "ab"}));
    }
}
