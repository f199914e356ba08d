//! `hubctl import fleet`: Rancher Fleet's Clusters, ClusterGroups and GitRepos as ours, in DryRun.
//!
//! It only prints. A setting that has no equal here is named above its object, and none is dropped in silence.

use anyhow::{Context, ensure};
use fairlead_render::FLEET_ACCOUNTS;
use fairlead_shared::{
    api::{Cluster, ClusterGroup, GitRepo},
    json::{self, items, text},
    kube::{Path, Typed},
};
use serde_json::{Value, json};

use crate::{connect, output};

const FLEET: &str = "fleet.cattle.io/v1alpha1";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the Clusters, ClusterGroups and GitRepos of a Rancher Fleet workspace as Fairlead's, in DryRun
    #[command(after_help = "Example:\n  hubctl import fleet -n fleet-default > imported.yaml")]
    Fleet,
}

pub async fn run(Command::Fleet: Command, connect: &connect::Options) -> anyhow::Result<()> {
    let (hub, mut documents, mut is_whole) = (connect.open().await?, Vec::new(), true);
    let kinds = [("clusters", cluster as fn(&Value) -> Import), ("clustergroups", group), ("gitrepos", git_repo)];
    for (plural, translate) in kinds {
        let listed = hub.kube.list(&Path::collection(FLEET, plural, &hub.workspace)).await;
        ensure!(
            !listed.as_ref().is_err_and(|it| it.is_unserved()),
            "this cluster has no Fleet: name Fleet's with --context"
        );
        for theirs in listed.with_context(|| format!("cannot list Fleet's {plural}"))? {
            let Import { object, mut notes } = translate(&theirs);
            let name = format!("{} {}", text(&theirs["kind"]), text(&theirs["metadata"]["name"]));
            notes.extend(object.as_ref().err().map(|error| format!("it is left out: {error}")));
            notes.iter().for_each(|note| output::tell(&format!("{name}: {note}")));
            is_whole &= object.is_ok();
            documents.extend(object.map(|object| ((!notes.is_empty()).then(|| notes.join("; ")), object)));
        }
    }
    ensure!(!documents.is_empty(), "Fleet has nothing in namespace {}: name its workspace with -n", hub.workspace);
    output::documents(documents.into_iter())?;
    ensure!(is_whole, "not every object could be imported");
    Ok(())
}

struct Import {
    object: Result<Value, String>,
    notes: Vec<String>,
}

impl Import {
    /// It goes through our own type, so that what is printed is valid and has no empty field.
    fn of<K: Typed>(theirs: &Value, mut spec: Value, notes: Vec<String>) -> Self {
        json::map_at(&mut spec, &[]).retain(|_, value| is_set(value) || *value == json!({}));
        let mut metadata = json!({"name": theirs["metadata"]["name"]});
        for field in ["labels", "annotations"] {
            let mut kept = theirs["metadata"][field].as_object().cloned().unwrap_or_default();
            kept.retain(|key, _| {
                !["kubectl.", "objectset.rio.cattle.io/", "meta.helm.sh/"].iter().any(|it| key.starts_with(it))
            });
            metadata[field] = if kept.is_empty() { Value::Null } else { kept.into() };
        }
        let object =
            json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "metadata": metadata, "spec": spec});
        let named = text(&metadata["name"]).parse::<fairlead_shared::name::BundleName>().map_err(|it| it.to_string());
        let typed = named.and_then(|_| serde_json::from_value::<K>(object).map_err(|error| error.to_string()));
        Self { object: typed.map(|object| json!(object)), notes }
    }
}

fn is_set(value: &Value) -> bool {
    ![Value::Null, json!(""), json!(false), json!(0), json!([]), json!({})].contains(value)
}

/// What is left of a Cluster's spec is about Fleet's own agent.
fn cluster(theirs: &Value) -> Import {
    let spec = json!({"values": theirs["spec"]["templateValues"], "paused": theirs["spec"]["paused"]});
    Import::of::<Cluster>(theirs, spec, Vec::new())
}

fn group(theirs: &Value) -> Import {
    // In Fleet a group with no selector has no cluster.
    let none = json!({"matchExpressions": [{"key": "fairlead.dev/never", "operator": "Exists"}]});
    let selector = Some(&theirs["spec"]["selector"]).filter(|selector| selector.is_object()).unwrap_or(&none);
    Import::of::<ClusterGroup>(theirs, json!({"selector": selector}), Vec::new())
}

fn git_repo(theirs: &Value) -> Import {
    let (mut left, mut notes) = (theirs["spec"].clone(), Vec::new());
    let mut take = |key: &str| json::take(&mut left, &json::step(key)).filter(is_set).unwrap_or_default();
    let is_commit = |it: &str| it.len() == 40 && it.chars().all(|c| c.is_ascii_hexdigit());
    let reference = match (take("revision").as_str(), take("branch").as_str()) {
        (Some(commit), _) if is_commit(commit) => json!({"commit": commit}),
        (Some(tag), _) => json!({"tag": tag}),
        (None, branch) => json!({"branch": branch.unwrap_or("master")}),
    };
    let target = |target: &Value| {
        let mut target = target.as_object()?.clone();
        target.retain(|key, value| key != "name" && !value.is_null() && value != "");
        (!target.is_empty()).then_some(Value::Object(target))
    };
    let targets = match take("targets") {
        Value::Null => vec![json!({"clusterGroup": "default"})],
        targets => items(&targets).iter().filter_map(target).collect(),
    };
    let (drift, commit) = (take("correctDrift"), take("imageScanCommit"));
    if drift["enabled"] == true {
        notes.push("Fleet corrects its drift, so make its mode Enforce at the cut-over".into());
    }
    let mut policy = json!({"mode": "DryRun"});
    // Each counts only once the mode is no longer DryRun.
    for (is_on, key, value) in [
        (is_set(&take("keepResources")), "onRemove", json!("Keep")),
        (is_set(&drift["force"]), "recreate", json!(true)),
    ] {
        json::map_at(&mut policy, &[]).extend(is_on.then(|| (key.into(), value)));
    }
    let author = ["authorName", "authorEmail"].map(|key| Some(&commit[key]).filter(|it| is_set(it)));
    let mut interval = take("pollingInterval");
    if is_set(&take("disablePolling")) {
        notes.push("polling cannot be turned off, so it is once a day: `paused` stops it".into());
        interval = json!("24h");
    }
    let mut repo = text(&take("repo")).to_owned();
    if let Some((scheme, rest)) = repo.split_once("://").filter(|(scheme, _)| scheme.starts_with("http"))
        && let Some(at) = rest.split('/').next().and_then(|authority| authority.rfind('@'))
    {
        notes.push("the login in its URL is not carried over: put it into the GitRepo's Secret".into());
        repo = format!("{scheme}://{}", &rest[at + 1..]);
    }
    let spec = json!({
        "repo": repo,
        "ref": reference,
        "paths": take("paths"),
        "interval": interval,
        "secretRef": take("clientSecretName").as_str().map(|name| json!({"name": name})),
        "serviceAccount": take("serviceAccount").as_str().map(|name| json!({"namespace": FLEET_ACCOUNTS, "name": name})),
        "paused": take("paused"),
        "targets": targets,
        "policy": policy,
        "imageCommit": {"authorName": author[0], "authorEmail": author[1]},
    });
    take("forceSyncGeneration");
    left["imageScanCommit.messageTemplate"] = commit["messageTemplate"].clone();
    let unmet = json::map_at(&mut left, &[]).iter().filter(|(_, value)| is_set(value));
    notes.extend(unmet.map(|(key, _)| format!("{key} is not carried over{}", advice(key))));
    Import::of::<GitRepo>(theirs, spec, notes)
}

fn advice(key: &str) -> &'static str {
    match key {
        "helmSecretName" | "helmSecretNameForPaths" | "helmRepoURLRegex" => {
            ": add `helmCredentials`, each with a URL prefix"
        }
        "caBundle" | "insecureSkipTLSVerify" => ": put the server's CA into `ca.crt` of the GitRepo's Secret",
        "targetNamespace" => ": set `namespace` in each fleet.yaml before the cut-over",
        "deleteNamespace" => ": set it in each fleet.yaml",
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn imported(translate: fn(&Value) -> Import, spec: Value) -> (Value, Vec<String>) {
        let Import { object, notes } = translate(&json!({"metadata": {"name": "a"}, "spec": spec}));
        (object.unwrap()["spec"].clone(), notes)
    }

    #[test]
    fn fleets_defaults_are_written_out_and_nothing_comes_to_match_more() {
        let spec = json!({"repo": "https://git.test/a", "ref": {"branch": "master"}, "targets": [{"clusterGroup": "default"}], "policy": {"mode": "DryRun"}});
        assert_eq!(
            imported(git_repo, json!({"repo": "https://git.test/a", "imageScanCommit": {"authorName": ""}})),
            (spec, vec![])
        );
        let targets = json!([{"name": "none", "clusterName": ""}, {"name": "all", "clusterSelector": {}}]);
        let (spec, notes) = imported(git_repo, json!({"repo": "r", "revision": "v1", "targets": targets, "future": 1}));
        assert_eq!((&spec["targets"], &spec["ref"]), (&json!([{"clusterSelector": {}}]), &json!({"tag": "v1"})));
        assert_eq!(notes, ["future is not carried over"]);
        assert_eq!(imported(group, json!({"selector": {}})).0["selector"], json!({}));
        assert!(imported(group, json!({})).0["selector"]["matchExpressions"].is_array());
    }

    #[test]
    fn a_login_in_a_url_is_not_printed_and_polling_does_not_start_unannounced() {
        let (spec, notes) =
            imported(git_repo, json!({"repo": "https://me:t0ken@git.test/a@b", "disablePolling": true}));
        assert_eq!((&spec["repo"], notes.len()), (&json!("https://git.test/a@b"), 2));
    }
}
