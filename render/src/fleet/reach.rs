//! The keys of a `fleet.yaml` that say which clusters get the bundle, and when.

use fairlead_shared::api::Amount;
use serde_json::{Value, json};

use super::{
    name, put,
    schema::{Dependency, Options, Partition, Strategy},
};

/// A key, and what is wrong with it.
type Refusal = (&'static str, String);

pub(super) fn translate(top: &Options, spec: &mut Value) -> Result<(), Refusal> {
    let targets: Vec<_> = top.override_targets.iter().filter_map(target).collect();
    if targets.is_empty() && !top.override_targets.is_empty() {
        return Err(("overrideTargets", "no entry names any cluster".into()));
    }
    put(spec, "/targets", targets);
    put(spec, "/paused", top.paused);
    put(spec, "/dependsOn", top.depends_on.iter().map(dependency).collect::<Result<Vec<_>, _>>()?);
    put(spec, "/rollout", top.rollout_strategy.as_ref().map(rollout));
    put(spec, "/rollout/onFailure", top.helm.atomic.then_some("Rollback"));
    Ok(())
}

/// `None` for an entry that names no cluster, which in Fleet matches none.
pub(super) fn target(options: &Options) -> Option<Value> {
    let Options { cluster_name, cluster_selector, cluster_group, cluster_group_selector, .. } = options;
    selection(json!([cluster_name, cluster_selector, cluster_group, cluster_group_selector]))
}

fn selection(values: Value) -> Option<Value> {
    let fields = ["clusterName", "clusterSelector", "clusterGroup", "clusterGroupSelector"].map(String::from);
    let given = fields.into_iter().zip(values.as_array()?.clone()).filter(|(_, value)| !value.is_null() && value != "");
    Some(Value::Object(given.collect())).filter(|selection| *selection != json!({}))
}

fn dependency(written: &Dependency) -> Result<Value, Refusal> {
    let state = |state: &String| match state.as_str() {
        "Ready" => Ok("Ready"),
        "Modified" => Ok("Drifted"),
        "NotReady" | "WaitApplied" => Ok("Progressing"),
        "ErrApplied" => Ok("Failed"),
        "OutOfSync" | "Pending" => Ok("Pending"),
        _ => Err(("dependsOn", format!("{state:?} is not one of Fleet's states"))),
    };
    let mut dependency = json!({});
    put(&mut dependency, "/name", written.name.clone());
    written.selector.iter().for_each(|selector| dependency["selector"] = json!(selector));
    put(&mut dependency, "/acceptedStates", written.accepted_states.iter().map(state).collect::<Result<Vec<_>, _>>()?);
    Ok(dependency)
}

fn rollout(strategy: &Strategy) -> Value {
    let is_off = |size: &Amount| size.at_most(100) == 0 || !strategy.partitions.is_empty();
    let size = strategy.auto_partition_size.filter(|size| !is_off(size));
    let limit = strategy.max_unavailable.filter(|limit| *limit != Amount::Percent(100)).or(size);
    let mut rollout = json!({"maxUnavailable": limit.unwrap_or(Amount::Percent(100))});
    put(&mut rollout, "/stages", strategy.partitions.iter().enumerate().filter_map(stage).collect::<Vec<_>>());
    rollout
}

fn stage((index, partition): (usize, &Partition)) -> Option<Value> {
    let Partition { cluster_name, cluster_selector, cluster_group, cluster_group_selector, .. } = partition;
    let mut stage = selection(json!([cluster_name, cluster_selector, cluster_group, cluster_group_selector]))?;
    let own = name(&partition.name);
    stage["name"] = if own.is_empty() { format!("partition-{}", index + 1) } else { own }.into();
    if let Some(Amount::Percent(percent)) = partition.max_unavailable {
        stage["minReady"] = json!(Amount::Percent(100 - percent));
    }
    Some(stage)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translated(fleet: Value) -> Value {
        let mut spec = json!({});
        translate(&serde_json::from_value(fleet).unwrap(), &mut spec).unwrap();
        spec
    }

    #[test]
    fn partitions_become_stages_and_an_automatic_size_becomes_the_budget() {
        let partitions =
            json!([{"name": "canary", "maxUnavailable": "10%", "clusterGroup": "a"}, {"clusterSelector": {}}]);
        let stages = json!([
            {"name": "canary", "minReady": "90%", "clusterGroup": "a"},
            {"name": "partition-2", "clusterSelector": {}},
        ]);
        assert_eq!(
            translated(json!({"rolloutStrategy": {"maxUnavailable": 2, "partitions": partitions}})),
            json!({"rollout": {"maxUnavailable": 2, "stages": stages}})
        );
        assert_eq!(
            translated(json!({"rolloutStrategy": {"autoPartitionSize": "10%"}, "helm": {"atomic": true}})),
            json!({"rollout": {"maxUnavailable": "10%", "onFailure": "Rollback"}})
        );
        assert_eq!(
            translated(json!({"paused": true, "dependsOn": [{"name": "a", "acceptedStates": ["Modified"]}]})),
            json!({"paused": true, "dependsOn": [{"name": "a", "acceptedStates": ["Drifted"]}]})
        );
    }
}
