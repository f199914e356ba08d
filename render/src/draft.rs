//! The Bundle that a directory of a GitRepo is to be: a pure function of the two.

use fairlead_shared::{
    api::{BundleSpec, ComponentSpec, GIT_REPO_LABEL, GitRepo, GitRepoSpec, Labels, Policy, SHARD_LABEL},
    object::SECRET,
};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{ValuesRef, Wants, directory::Directory, recipe};

const NO_CREDENTIALS: &str =
    "a file cannot name credentials for a chart: add its URL to the GitRepo's `helmCredentials`";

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

/// The GitRepo's settings apply last, and the guards look at the result as a render will read it.
pub fn draft(repo: &GitRepo, directory: &Directory) -> Result<Draft, String> {
    let (ours, mut spec) = (&repo.spec, directory.spec.clone());
    if !spec.helm_credentials.is_empty() {
        return Err(NO_CREDENTIALS.into());
    }
    if !Wants::of(&spec).charts.is_empty() {
        spec.helm_credentials = ours.helm_credentials.clone();
    }
    if !spec.within.is_empty() {
        return Err("`within` is set from the GitRepo's targets: leave it out".into());
    } else if spec.targets.is_empty() || ours.targets.is_empty() {
        spec.targets = ours.targets.clone();
    } else {
        spec.within = ours.targets.clone();
    }
    spec.service_account = ours.service_account.clone().or(spec.service_account);
    impose(&ours.policy, &mut spec);
    guard(&ours.policy, &spec)?;

    let mut labels = directory.labels.clone();
    labels.retain(|key, _| !key.starts_with("fairlead.dev/"));
    labels.extend(own_labels(repo));
    Ok(Draft { labels, spec })
}

/// A stored spec under the GitRepo's present policy and account, for a Bundle whose directory gives no draft.
/// Otherwise a commit could keep an earlier policy in force by breaking its own files.
pub fn confine(ours: &GitRepoSpec, stored: &BundleSpec) -> BundleSpec {
    let mut spec = stored.clone();
    let mut policy = ours.policy.clone();
    policy.ignore.retain(|ignore| !spec.policy.ignore.contains(ignore));
    // Release 0.1.0 stored a list here, and read it as a policy.
    for one in &mut spec.overrides {
        one.set.0.retain(|field, value| field != "policy" || value.is_object());
    }
    spec.service_account = ours.service_account.clone().or(spec.service_account);
    impose(&policy, &mut spec);
    spec
}

/// Checks each component alone and with each override. That covers any number of overrides together: `set` merges maps
/// by key and replaces lists whole, so each field of the result is that of one of them. A template can only fill in
/// text, and none is read in the name or key of values on the hub.
fn guard(ours: &Policy, spec: &BundleSpec) -> Result<(), String> {
    for (_, component) in recipe::components(spec) {
        guard_component(ours, &component)?;
        for (index, one) in spec.overrides.iter().enumerate().filter(|(_, one)| !one.set.0.is_empty()) {
            let variant = recipe::overridden(&component, index, one).map_err(|fault| fault.to_string())?;
            guard_component(ours, &variant)?;
        }
    }
    Ok(())
}

fn guard_component(ours: &Policy, component: &ComponentSpec) -> Result<(), String> {
    if component.policy != left_open(ours, &component.policy) {
        return Err("a file cannot change a field of the policy that the GitRepo sets".into());
    }
    let Some(helm) = &component.helm else { return Ok(()) };
    // Or a commit could have any Secret of the workspace sent to a URL of its choice.
    if helm.secret_ref.is_some() {
        return Err(NO_CREDENTIALS.into());
    }
    for reference in helm.values_from.iter().filter_map(|from| ValuesRef::of(from, "").ok()) {
        let is_values = reference.key.ends_with(".yaml") || reference.key.ends_with(".yml");
        if reference.is_on_hub() && reference.object.is(SECRET) && !is_values {
            return Err(format!(
                "{reference}: a file can read only those keys of the hub's Secrets that end in .yaml or .yml"
            ));
        }
    }
    Ok(())
}

/// Makes each field that `ours` sets hold for every component on every cluster. Lists of ignored fields add up.
fn impose(ours: &Policy, spec: &mut BundleSpec) {
    for component in &mut spec.components {
        component.policy = left_open(ours, &component.policy);
    }
    for one in &mut spec.overrides {
        if let Some(Value::Object(fields)) = one.set.0.get_mut("policy") {
            fields.retain(|field, _| !beats(ours, field));
        }
    }
    spec.policy = ours.within(&left_open(ours, &spec.policy));
}

/// `alsoDelete` makes exceptions to `onRemove`, so it goes with that.
fn beats(ours: &Policy, field: &str) -> bool {
    match field {
        "ignore" => false,
        "alsoDelete" if ours.on_remove.is_some() => true,
        _ => json!(ours).get(field).is_some(),
    }
}

/// The fields of `theirs` that `ours` does not beat.
fn left_open(ours: &Policy, theirs: &Policy) -> Policy {
    let mut fields = json!(theirs);
    fairlead_shared::json::map_at(&mut fields, &[]).retain(|field, _| !beats(ours, field));
    serde_json::from_value(fields).expect("every field of a policy is optional")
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

    #[test]
    fn no_spelling_of_a_set_gets_past_the_guards() {
        let sets = [
            json!({"policy": ["Enforce", null, "Always", true, [], "DeleteAll"]}),
            json!({"policy": null}),
            json!({"policy": "${{ {'mode': 'Enforce'} }}"}),
            json!({"helm": ["https://charts.test", "a", "1", null, {"name": "git"}]}),
            json!({"helm": "${{ {'secretRef': {'name': 'git'} } }}"}),
            json!({"helm": {"secretRef": ["git"]}}),
            json!({"helm": {"secretRef": {}}}),
            json!({"helm": {"valuesFrom": [[{"name": "git", "key": "password"}]]}}),
            json!({"helm": {"valuesFrom": [{"secretKeyRef": {"name": "git", "key": "password"}, "optional": true}]}}),
            json!({"serviceAccount": {"namespace": "a", "name": "admin"}}),
        ];
        for set in sets {
            let file = json!({"components": [{"name": "a", "helm": {}}], "overrides": [{"set": set}]});
            assert!(drafted(json!({"policy": {"mode": "DryRun"}}), file).is_err(), "{set}");
        }
    }

    #[test]
    fn a_stored_spec_is_brought_under_the_repos_policy_once() {
        let ignore = json!([{"paths": ["/a"]}]);
        let ours = json!({"repo": "https://git.test/a", "policy": {"mode": "DryRun", "ignore": ignore}});
        let ours: GitRepoSpec = serde_json::from_value(ours).unwrap();
        let stored =
            json!({"policy": {"mode": "Enforce"}, "overrides": [{"set": {"policy": ["Enforce"], "path": "a"}}]});
        let confined = confine(&ours, &serde_json::from_value(stored).unwrap());
        assert_eq!(json!(confined), json!({"policy": ours.policy, "overrides": [{"set": {"path": "a"}}]}));
        assert_eq!(confine(&ours, &confined), confined);
    }
}
