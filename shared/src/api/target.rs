//! Choosing clusters.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    facts::Facts,
    name::{ClusterName, GroupName},
};

pub type Labels = BTreeMap<String, String>;

/// The clusters for which every field here holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("minProperties" = 1))]
pub struct Target {
    /// The name of one Cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_name: Option<ClusterName>,
    /// Matches the labels of Clusters. `{}` matches every one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_selector: Option<Selector>,
    /// The name of one ClusterGroup.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_group: Option<GroupName>,
    /// Matches the labels of ClusterGroups.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_group_selector: Option<Selector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Selector {
    /// Labels that must all be there, with these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: Labels,
    /// Requirements that must all hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) && size(self.values) > 0)",
    "message": "In and NotIn need values; Exists and DoesNotExist take none",
}]))]
pub struct Requirement {
    #[schemars(length(min = 1))]
    pub key: String,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Target {
    /// An entry that says nothing matches nothing: it is a slip, and must not mean the whole fleet.
    pub fn matches(&self, cluster: &Facts) -> bool {
        *self != Self::default() && self.allows(cluster)
    }

    /// Whether no field rules the cluster out.
    pub fn allows(&self, cluster: &Facts) -> bool {
        self.cluster_name.as_deref().is_none_or(|wanted| wanted == cluster.name)
            && self.cluster_selector.as_ref().is_none_or(|selector| selector.matches(&cluster.labels))
            && (!self.is_by_group() || cluster.groups.iter().any(|(name, labels)| self.picks(name, labels)))
    }

    fn is_by_group(&self) -> bool {
        self.cluster_group.is_some() || self.cluster_group_selector.is_some()
    }

    pub fn picks(&self, group: &GroupName, labels: &Labels) -> bool {
        self.may_pick(group) && self.cluster_group_selector.as_ref().is_none_or(|selector| selector.matches(labels))
    }

    /// As [`Target::picks`], for a group whose labels are not known.
    pub fn may_pick(&self, group: &GroupName) -> bool {
        self.is_by_group() && self.cluster_group.as_ref().is_none_or(|wanted| wanted == group)
    }
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.matches(labels))
    }
}

impl Requirement {
    fn matches(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        match self.operator {
            Operator::In => value.is_some_and(|value| self.values.contains(value)),
            Operator::NotIn => value.is_none_or(|value| !self.values.contains(value)),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn matches(target: Value) -> bool {
        let labels: Labels = [("env".into(), "prod".into())].into();
        let groups = [("eu".parse().unwrap(), labels.clone()), ("small".parse().unwrap(), Labels::new())].into();
        let cluster = Facts { name: "edge-1".into(), labels, groups, ..Facts::default() };
        serde_json::from_value::<Target>(target).unwrap().matches(&cluster)
    }

    fn expression(key: &str, operator: &str, values: &[&str]) -> Value {
        json!({"clusterSelector": {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}})
    }

    #[test]
    fn an_entrys_fields_are_anded_and_an_empty_entry_matches_nothing() {
        assert!(matches(json!({"clusterName": "edge-1", "clusterSelector": {"matchLabels": {"env": "prod"}}})));
        assert!(!matches(json!({"clusterName": "edge-2", "clusterSelector": {"matchLabels": {"env": "prod"}}})));
        assert!(!matches(json!({"clusterName": "edge-1", "clusterSelector": {"matchLabels": {"env": "dev"}}})));
        assert!(matches(json!({"clusterSelector": {}})));
        assert!(!matches(json!({})));
    }

    #[test]
    fn one_group_must_have_both_the_name_and_the_labels() {
        let prod = json!({"matchLabels": {"env": "prod"}});
        assert!(matches(json!({"clusterGroup": "small"})) && matches(json!({"clusterGroupSelector": prod})));
        assert!(!matches(json!({"clusterGroup": "small", "clusterGroupSelector": prod})));
        assert!(!matches(json!({"clusterGroup": "us"})));
    }

    #[test]
    fn operators_mean_what_they_mean_in_kubernetes() {
        assert!(matches(expression("env", "In", &["dev", "prod"])));
        assert!(!matches(expression("zone", "In", &["a"])));
        assert!(matches(expression("zone", "NotIn", &["a"])));
        assert!(!matches(expression("env", "NotIn", &["prod"])));
        assert!(matches(expression("env", "Exists", &[])));
        assert!(!matches(expression("env", "DoesNotExist", &[])));
    }
}
