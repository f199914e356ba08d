//! `hubctl doctor`: the usual faults of a set-up, each with its remedy. It changes nothing.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use fairlead_shared::{
    address::Address,
    api::{self, Bundle, CONFIG_MAP, CONFIG_REFUSED, Cluster, DUPLICATED, condition},
    dial::dial,
    json,
    kube::{Path, Typed},
    published::Published,
    text::{causes, count},
};
use futures::future::try_join_all;
use k8s_openapi::{
    api::core::v1::{ConfigMap, ServiceAccount},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::ResourceExt;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    connect::Hub,
    exit,
    output::{self, Data, Page, Tone},
    presence::{HUB_ACCOUNT, Presence},
};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const INSTALL_CRDS: &str = "hubctl crds | kubectl apply --server-side --force-conflicts -f -";

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  hubctl doctor\n  hubctl doctor --hub hub.example.com:8443")]
pub struct Options {
    /// The address that your agents dial [default: the first that the hub advertises]
    #[arg(long, value_name = "HOST:PORT")]
    hub: Option<Address>,
    /// Another form than words
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Data>,
}

#[derive(Serialize)]
struct Check {
    check: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Serialize)]
struct Finding {
    /// `ok`, `skipped`, `warning` or `fault`.
    result: &'static str,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
}

type Found = anyhow::Result<Finding>;

fn ok(message: impl Into<String>) -> Found {
    Ok(Finding { result: "ok", message: message.into(), remedy: None })
}

fn warning(message: impl Into<String>, remedy: impl Into<String>) -> Found {
    Ok(Finding { result: "warning", message: message.into(), remedy: Some(remedy.into()) })
}

fn fault(message: impl Into<String>, remedy: impl Into<String>) -> Found {
    warning(message, remedy).map(|finding| Finding { result: "fault", ..finding })
}

pub async fn run(options: Options, hub: &Hub) -> anyhow::Result<()> {
    let checks = match hub.user().await {
        Ok(user) => {
            let presence = Presence::read(hub).await;
            let published = hub.published(&presence).await.ok();
            let doctor = Doctor { hub, system: hub.system(&presence), presence: &presence, published };
            let (crds, own, rights, alive, address) = tokio::join!(
                doctor.crds(),
                doctor.own_rights(&user),
                doctor.hub_rights(),
                doctor.alive(),
                doctor.address(options.hub)
            );
            let (settings, versions, clusters) = tokio::join!(doctor.settings(), doctor.versions(), doctor.clusters());
            let names = ["CRDs", "Your rights", "Hub", "Hub's rights", "Address", "Settings", "Versions", "Clusters"];
            Vec::from_iter(names.into_iter().zip([crds, own, alive, rights, address, settings, versions, clusters]))
        }
        Err(error) => vec![(
            "API server",
            fault(causes(&*error), "check --context and --kubeconfig: `kubectl version` has to work"),
        )],
    };
    let skipped = |error: anyhow::Error| Finding { result: "skipped", message: causes(&*error), remedy: None };
    let checks: Vec<_> =
        checks.into_iter().map(|(check, found)| Check { check, finding: found.unwrap_or_else(skipped) }).collect();
    output::print(&output::present(options.output, &checks, |checks| {
        let row = |it: &Check| vec![it.check.into(), it.finding.result.into(), it.finding.message.clone()];
        let mut page = Page::list(&["CHECK", "RESULT", "MESSAGE"], checks.iter().map(row), "");
        for (check, remedy) in checks.iter().filter_map(|it| Some((it.check, it.finding.remedy.as_ref()?))) {
            page.gap().line(Tone::Strong, 0, &format!("{check}:")).line(Tone::Plain, 2, remedy);
        }
        page
    })?)?;
    exit::found_if(checks.iter().any(|check| check.finding.result == "fault"))
}

struct Doctor<'a> {
    hub: &'a Hub,
    system: &'a str,
    presence: &'a Presence,
    published: Option<Published>,
}

/// A verb, a group and a resource.
type Right = (&'static str, &'static str, &'static str);

impl Doctor<'_> {
    async fn crds(&self) -> Found {
        let (mut missing, mut other) = (Vec::new(), Vec::new());
        for ours in api::crds() {
            match self.hub.kube.get::<CustomResourceDefinition>("", &ours.name_any()).await? {
                None => missing.push(ours.spec.names.kind),
                Some(it) if it.spec.versions[0].schema != ours.spec.versions[0].schema => {
                    other.push(ours.spec.names.kind)
                }
                Some(_) => {}
            }
        }
        match (&missing[..], &other[..]) {
            ([], []) => ok("all are installed, as this hubctl knows them"),
            ([], _) => warning(
                format!("of another version than this hubctl: {}", output::some(&other)),
                format!("with the hubctl of the hub's version, run `{INSTALL_CRDS}`"),
            ),
            _ => fault(
                format!("missing: {}", output::some(&missing)),
                format!("install the hub's chart, or run `{INSTALL_CRDS}`"),
            ),
        }
    }

    /// Those of the rights that a user lacks. With no name, it is the user of hubctl.
    async fn lacking(&self, user: Option<&str>, namespace: &str, rights: &[Right]) -> anyhow::Result<Vec<String>> {
        let plural = if user.is_some() { "subjectaccessreviews" } else { "selfsubjectaccessreviews" };
        let path = Path::collection("authorization.k8s.io/v1", plural, "");
        let ask = async |(verb, group, resource): &Right| {
            let mut spec = json!({"resourceAttributes": {"namespace": namespace, "verb": verb, "group": group, "resource": resource}});
            user.iter().for_each(|user| spec["user"] = json!(user));
            let answer: Value = json::parse(&self.hub.kube.post(&path, &json!({"spec": spec})).await?)?;
            anyhow::Ok((answer["status"]["allowed"] != true).then(|| format!("{verb} {resource}")))
        };
        Ok(try_join_all(rights.iter().map(ask)).await?.into_iter().flatten().collect())
    }

    async fn own_rights(&self, user: &str) -> Found {
        let (workspace, reading) = (&self.hub.workspace, ["bundles", "clusters", "clustergroups", "gitrepos", "works"]);
        let unread = self.lacking(None, workspace, &reading.map(|kind| ("list", "fairlead.dev", kind))).await?;
        let unwritten =
            self.lacking(None, workspace, &[("patch", "fairlead.dev", "bundles"), ("create", "", "secrets")]).await?;
        let (who, place) = (output::quoted(user), format!("in namespace {workspace}"));
        let bind = |role: &str| {
            format!(
                "have someone run `kubectl -n {workspace} create rolebinding NAME --clusterrole={role} --user={who}`"
            )
        };
        match (&unread[..], &unwritten[..]) {
            ([], []) => ok(format!("{user} can see and deliver {place}")),
            ([], _) => warning(
                format!("{user} can only look {place}: not {}", unwritten.join(", ")),
                bind("fairlead-operator"),
            ),
            _ => fault(format!("{user} cannot {} {place}", output::some(&unread)), bind("fairlead-viewer")),
        }
    }

    async fn hub_rights(&self) -> Found {
        let account = self.hub.kube.get::<ServiceAccount>(self.system, HUB_ACCOUNT).await?;
        account.with_context(|| format!("the hub does not run as the account {HUB_ACCOUNT}"))?;
        let user = format!("system:serviceaccount:{}:{HUB_ACCOUNT}", self.system);
        let watching = ["bundles", "clusters", "clustergroups", "gitrepos", "imagescans", "works"]
            .map(|it| ("watch", "fairlead.dev", it));
        let writing = [("create", "fairlead.dev", "works"), ("create", "", "secrets"), ("update", "", "configmaps")];
        let mut lacking = self.lacking(Some(&user), "", &[&watching[..], &writing].concat()).await?;
        lacking.extend(self.lacking(Some(&user), self.system, &[("update", "coordination.k8s.io", "leases")]).await?);
        match lacking[..] {
            [] => ok("it has those that it needs"),
            _ => fault(
                format!("it cannot {}", output::some(&lacking)),
                "run `helm upgrade` on its release, which restores its roles",
            ),
        }
    }

    async fn alive(&self) -> Found {
        let logs = format!(
            "see `kubectl -n {} logs deployment/fairlead-hub`, or give the hub's --system-namespace",
            self.system
        );
        let hubs = match self.presence {
            Presence::Known(hubs) => hubs,
            Presence::Unknown(why) => return fault("it is not known whether one runs", why),
        };
        if let Some(stale) = self.presence.stale([]) {
            let age = stale.since.map(|since| format!("; a hub last ran at {since}")).unwrap_or_default();
            return match hubs.replicas {
                0 => fault(format!("no replica is running in namespace {}{age}", self.system), logs),
                _ => fault(format!("no replica leads{age}"), logs),
            };
        }
        let bundles: Vec<Bundle> =
            self.hub.kube.list(&Bundle::collection(&self.hub.workspace)).await.unwrap_or_default();
        if let Some((bundle, remedy)) = bundles.iter().find_map(|it| Some((it.name_any(), it.unserved()?))) {
            return fault(format!("Bundle {bundle} is on a shard that has none"), remedy);
        }
        match self.presence.stale(bundles.iter().map(|bundle| &bundle.metadata)) {
            Some(stale) => fault(stale.message, logs),
            None => ok(format!("{} running", count(hubs.replicas, "replica"))),
        }
    }

    async fn address(&self, given: Option<Address>) -> Found {
        let published = self.published.as_ref().context("no hub has published its address")?;
        let address = given.map_or_else(|| published.address.parse(), Ok).map_err(anyhow::Error::msg)?;
        match dial(&address, published.pin, &rcgen::KeyPair::generate()?).await.map_err(|error| error.to_string()) {
            Ok(_) => ok(format!("{address} answers with the hub's certificate")),
            Err(error) if error.contains("not valid for name") => fault(
                format!("{} is not in the hub's certificate", address.host()),
                format!("add {address} to the chart's `advertise`, or to --advertise"),
            ),
            Err(error) if error.contains("its CA differs") => fault(
                format!("{address} answers with another certificate"),
                "whatever stands in front of the hub must pass TLS through",
            ),
            Err(error) => warning(
                error,
                "that is fine if only the members can reach it. Otherwise check the name, the Service and the firewall",
            ),
        }
    }

    async fn settings(&self) -> Found {
        let map = self.hub.kube.get::<ConfigMap>(self.system, CONFIG_MAP).await?;
        match map.as_ref().and_then(|map| map.annotations().get(CONFIG_REFUSED)) {
            Some(why) => fault(
                why,
                format!(
                    "run `kubectl -n {} edit configmap {CONFIG_MAP}`. The last good settings are in force",
                    self.system
                ),
            ),
            None if self.presence.stale([]).is_some() => bail!("not known, since it is a hub that checks them"),
            None => ok("none is refused"),
        }
    }

    async fn all_clusters(&self) -> anyhow::Result<Vec<Cluster>> {
        self.hub.kube.list(&Cluster::collection(&self.hub.workspace)).await.context("cannot list the Clusters")
    }

    async fn versions(&self) -> Found {
        let ours = &self.published.as_ref().context("no hub has published its version")?.version;
        let mut others = BTreeMap::<_, usize>::new();
        for status in self.all_clusters().await?.into_iter().filter_map(|cluster| cluster.status) {
            if !["", ours].contains(&&*status.agent_version) {
                *others.entry(status.agent_version).or_default() += 1;
            }
        }
        let others: Vec<_> =
            others.iter().map(|(version, agents)| format!("{} at {version}", count(*agents, "agent"))).collect();
        match &others[..] {
            _ if ours != VERSION => warning(
                format!("the hub is at {ours}, and this hubctl at {VERSION}"),
                "use the hubctl of the hub's version",
            ),
            [] => ok(format!("hubctl, the hub and all agents are at {VERSION}")),
            _ => warning(
                format!("the hub is at {ours}, with {}", others.join(", ")),
                "deliver the agent's chart as a Bundle, as in examples/agent-upgrade",
            ),
        }
    }

    async fn clusters(&self) -> Found {
        let clusters = self.all_clusters().await?;
        if !clusters.is_empty() && self.presence.stale([]).is_some() {
            bail!("not known, since it is a hub that tells which are in touch");
        }
        let named = |holds: &dyn Fn(&Cluster) -> bool| {
            Vec::from_iter(clusters.iter().filter(|it| holds(it)).map(ResourceExt::name_any))
        };
        let duplicated =
            named(&|it| it.status.as_ref().is_some_and(|it| condition(&it.conditions, DUPLICATED).is_some()));
        match (&duplicated[..], &named(&|it| it.offline().is_some())[..]) {
            _ if clusters.is_empty() => warning("none has joined", "run `hubctl join --context MEMBER --cluster NAME`"),
            ([], []) => ok(format!("{} online", count(clusters.len(), "cluster"))),
            ([], offline) => warning(
                format!("offline: {}", output::some(offline)),
                "there, see `kubectl -n fairlead-agent logs deployment/fairlead-agent`",
            ),
            _ => fault(
                format!("two agents present the identity of {}", output::some(&duplicated)),
                "on the copy, delete Secret fairlead-identity and join under another name",
            ),
        }
    }
}
