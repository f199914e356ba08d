//! Choosing clusters.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::name::ClusterName;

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
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Selector {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: Labels,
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
    pub fn matches(&self, name: &str, labels: &Labels) -> bool {
        *self != Self::default()
            && self.cluster_name.as_deref().is_none_or(|wanted| wanted == name)
            && self.cluster_selector.as_ref().is_none_or(|selector| selector.matches(labels))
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
        let labels = [("env".into(), "prod".into())].into();
        serde_json::from_value::<Target>(target).unwrap().matches("edge-1", &labels)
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
    fn operators_mean_what_they_mean_in_kubernetes() {
        assert!(matches(expression("env", "In", &["dev", "prod"])));
        assert!(!matches(expression("zone", "In", &["a"])));
        assert!(matches(expression("zone", "NotIn", &["a"])));
        assert!(!matches(expression("env", "NotIn", &["prod"])));
        assert!(matches(expression("env", "Exists", &[])));
        assert!(!matches(expression("env", "DoesNotExist", &[])));
    }
}
