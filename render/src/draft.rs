//! The Bundle that a directory of a GitRepo is to be: a pure function of the two.

use fairlead_shared::{
    api::{BundleSpec, GIT_REPO_LABEL, GitRepo, Labels, Policy, SHARD_LABEL},
    json,
    object::SECRET,
};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{ValuesRef, Wants, directory::Directory};

#[derive(Clone, Debug, PartialEq)]
pub struct Draft {
    pub labels: Labels,
    pub spec: BundleSpec,
}

/// The labels of all that a GitRepo makes.
pub fn own_labels(repo: &GitRepo) -> Labels {
    let shard = repo.labels().get(SHARD_LABEL).map(|shard| (SHARD_LABEL.into(), shard.clone()));
    shard.into_iter().chain([(GIT_REPO_LABEL.into(), repo.name_any())]).collect()
}

pub fn draft(repo: &GitRepo, directory: &Directory) -> Result<Draft, String> {
    let (ours, mut spec) = (&repo.spec, directory.spec.clone());
    let Wants { charts, values } = Wants::of(&spec);
    let is_credential =
        |it: &&ValuesRef| it.object.is(SECRET) && ![".yaml", ".yml"].iter().any(|end| it.key.ends_with(end));
    if let Some(reference) = values.iter().find(is_credential) {
        return Err(format!(
            "{reference}: a file can read only those keys of the hub's Secrets that end in .yaml or .yml"
        ));
    }
    // Or a commit could have any Secret of the workspace sent to a URL of its choice.
    if !spec.helm_credentials.is_empty()
        || json!([spec.components, spec.overrides]).as_array().is_some_and(|it| names_secret(it))
    {
        return Err("a file cannot name credentials for a chart: add its URL to the GitRepo's `helmCredentials`".into());
    }
    spec.helm_credentials = ours.helm_credentials.iter().filter(|_| !charts.is_empty()).cloned().collect();
    if !spec.within.is_empty() {
        return Err("`within` is set from the GitRepo's targets: leave it out".into());
    } else if spec.targets.is_empty() || ours.targets.is_empty() {
        spec.targets = ours.targets.clone();
    } else {
        spec.within = ours.targets.clone();
    }
    spec.service_account = ours.service_account.clone().or(spec.service_account);
    impose(&ours.policy, &mut spec).map_err(|error| error.to_string())?;

    let mut labels = directory.labels.clone();
    labels.retain(|key, _| !key.starts_with("fairlead.dev/"));
    labels.extend(own_labels(repo));
    Ok(Draft { labels, spec })
}

fn names_secret(lists: &[Value]) -> bool {
    let mut entries = lists.iter().flat_map(json::items);
    entries.any(|entry| !entry["helm"]["secretRef"].is_null() || !entry["set"]["helm"]["secretRef"].is_null())
}

/// Makes each field that `policy` sets hold for every component on every cluster. Lists of ignored fields add up.
fn impose(policy: &Policy, spec: &mut BundleSpec) -> serde_json::Result<()> {
    let set = json!(policy);
    let is_beaten =
        |key: &str| key != "ignore" && set.get(key).is_some() || key == "alsoDelete" && policy.on_remove.is_some();
    let strip =
        |theirs: &mut Value| theirs.as_object_mut().into_iter().for_each(|it| it.retain(|key, _| !is_beaten(key)));
    for theirs in spec.components.iter_mut().map(|component| &mut component.policy).chain([&mut spec.policy]) {
        let mut fields = json!(theirs);
        strip(&mut fields);
        *theirs = serde_json::from_value(fields)?;
    }
    spec.overrides.iter_mut().filter_map(|one| one.set.0.get_mut("policy")).for_each(strip);
    spec.policy = policy.within(&spec.policy);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drafted(mut ours: Value, theirs: Value) -> Result<Value, String> {
        ours["repo"] = "https://git.test/a".into();
        let directory = Directory { spec: serde_json::from_value(theirs).unwrap(), ..Directory::default() };
        draft(&GitRepo::new("site", serde_json::from_value(ours).unwrap()), &directory).map(|draft| json!(draft.spec))
    }

    #[test]
    fn a_file_narrows_the_targets_and_cannot_widen_them() {
        let [prod, all] = [json!([{"clusterName": "prod"}]), json!([{"clusterSelector": {}}])];
        assert_eq!(drafted(json!({"targets": prod}), json!({})), Ok(json!({"targets": prod})));
        assert_eq!(
            drafted(json!({"targets": prod}), json!({"targets": all})),
            Ok(json!({"targets": all, "within": prod}))
        );
        assert_eq!(drafted(json!({}), json!({"targets": all})), Ok(json!({})));
    }

    #[test]
    fn the_repos_policy_and_account_beat_those_at_every_level_of_a_file() {
        let [ours, theirs] = ["ours", "theirs"].map(|name| json!({"namespace": "a", "name": name}));
        let bold = json!({"mode": "Enforce", "onRemove": "DeleteAll", "alsoDelete": ["Namespace"], "recreate": true});
        let file = |policy: &Value, top: &Value, account: &Value| {
            let (components, overrides) =
                (json!([{"name": "a", "policy": policy}]), json!([{"set": {"policy": policy}}]));
            json!({"components": components, "overrides": overrides, "policy": top, "serviceAccount": account})
        };
        let repo = json!({"policy": {"mode": "DryRun", "onRemove": "DeleteExceptData"}, "serviceAccount": ours});
        let top = json!({"mode": "DryRun", "onRemove": "DeleteExceptData", "recreate": true});
        assert_eq!(drafted(repo, file(&bold, &bold, &theirs)), Ok(file(&json!({"recreate": true}), &top, &ours)));
    }

    #[test]
    fn a_file_cannot_choose_which_secret_goes_to_a_chart_repository() {
        let helm = json!({"helm": {"secretRef": {"name": "git"}}});
        assert!(drafted(json!({}), json!({"components": [{"name": "a", "helm": helm["helm"]}]})).is_err());
        assert!(drafted(json!({}), json!({"overrides": [{"set": helm}]})).is_err());
    }

    #[test]
    fn a_file_can_read_values_from_the_hubs_secrets_and_no_credentials() {
        let reading = |key: &str| {
            let helm = json!({"valuesFrom": [{"secretKeyRef": {"name": "a", "key": key}}]});
            drafted(json!({}), json!({"components": [{"name": "a", "helm": helm}]})).is_ok()
        };
        assert_eq!(["values.yaml", ".dockerconfigjson", "grant.json"].map(reading), [true, false, false]);
    }
}
