//! A Bundle's spec as it applies to one cluster: a pure function of the two.

use fairlead_shared::{
    api::{BundleSpec, ComponentSpec, Override, Reach},
    content::Origin,
    facts::Facts,
    json,
    name::ONLY_COMPONENT,
    template,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{Fault, overlay, typed, yaml};

#[derive(Debug, Serialize)]
pub struct Recipe {
    /// Only what a render reads, less the components.
    pub(crate) spec: BundleSpec,
    /// Each with the field that it was written in.
    pub(crate) components: Vec<(String, ComponentSpec)>,
    /// For the templates that are left. Only those that they mention count in a key.
    #[serde(skip)]
    pub(crate) facts: Facts,
}

/// `spec` is the one whose overrides count, if it may have any.
pub fn is_target(reach: &Reach, spec: Option<&BundleSpec>, facts: &Facts) -> bool {
    reach.includes(facts) && !spec.is_some_and(|spec| is_skipped(spec, facts))
}

/// Whether what a Bundle gives can depend on the cluster, or on a program other than this.
pub fn varies(spec: &BundleSpec) -> bool {
    let is_plain = |it: &ComponentSpec| it.helm.is_none() && !it.template;
    let mut bare = BundleSpec { resources: Vec::new(), ..spec.substance() };
    bare.components.iter_mut().for_each(|component| component.resources.clear());
    !spec.overrides.is_empty() || !spec.components.iter().all(is_plain) || template::is_used(&json!(bare).to_string())
}

/// Each component as it was written, with its field.
pub(crate) fn components(spec: &BundleSpec) -> Vec<(String, ComponentSpec)> {
    if spec.components.is_empty() {
        let only = ComponentSpec::named(ONLY_COMPONENT.parse().expect("a valid name"));
        let path = spec.source.as_ref().map(|_| ".".into());
        return vec![("spec".into(), ComponentSpec { path, resources: spec.resources.clone(), ..only })];
    }
    spec.components
        .iter()
        .enumerate()
        .map(|(index, spec)| (format!("spec.components[{index}]"), spec.clone()))
        .collect()
}

/// Whether overrides leave a cluster with no component at all.
pub fn is_skipped(spec: &BundleSpec, cluster: &Facts) -> bool {
    let matching = spec.overrides_for(cluster);
    let skips = |component: &str| matching.iter().any(|(_, one)| one.skip && one.concerns(component));
    if spec.components.is_empty() { skips(ONLY_COMPONENT) } else { spec.components.iter().all(|it| skips(&it.name)) }
}

/// A component with one override worked in.
pub(crate) fn overridden(component: &ComponentSpec, index: usize, one: &Override) -> Result<ComponentSpec, Fault> {
    let mut component = component.clone();
    if !one.concerns(&component.name) {
        return Ok(component);
    } else if !one.set.0.is_empty() {
        let mut merged = json!(component);
        json::merge(&mut merged, json!(one.set));
        component = ComponentSpec { name: component.name, ..typed(&format!("spec.overrides[{index}].set"), merged)? };
    }
    if let Some(helm) = &mut component.helm {
        let mut values = json!(helm.values);
        json::merge(&mut values, json!(one.values));
        helm.values = typed("values", values)?;
        helm.layers.extend(one.layers.iter().cloned());
    }
    component.patches.extend(one.patches.iter().cloned());
    component.overlays.extend(one.overlays.iter().cloned());
    Ok(component)
}

fn typed<T: DeserializeOwned>(field: &str, value: Value) -> Result<T, Fault> {
    typed::read(value).map_err(|error| Fault::at(field, error))
}

fn expanded<T: Serialize + DeserializeOwned>(field: &str, item: T, cluster: &Value) -> Result<T, Fault> {
    let mut value = json!(item);
    template::expand(&mut value, cluster).map_err(|cause| Fault::at(field, cause))?;
    typed(field, value)
}

impl Recipe {
    pub fn new(spec: &BundleSpec, facts: &Facts) -> Result<Self, Fault> {
        let (matching, cluster) = (spec.overrides_for(facts), json!(facts));
        let has_overlays = spec.overrides.iter().any(|one| !one.overlays.is_empty());
        let mut chosen = Vec::new();
        for (field, mut component) in components(spec) {
            if matching.iter().any(|(_, one)| one.skip && one.concerns(&component.name)) {
                continue;
            }
            for (index, one) in &matching {
                component = overridden(&component, *index, one)?;
            }
            if has_overlays || !component.overlays.is_empty() {
                component.exclude.push(overlay::FOLDER.into());
            }
            // Manifests are templates only on request, and a patch is one only once it has been parsed.
            let (resources, mut patches) =
                (std::mem::take(&mut component.resources), std::mem::take(&mut component.patches));
            for (index, patch) in patches.iter_mut().enumerate() {
                let place = format!("{field}.patches[{index}]");
                let parsed: Option<Value> = yaml::read(&place, patch.patch.as_bytes())?;
                let parsed = parsed.ok_or_else(|| Fault::new(Origin::at(&place), "this patch is empty"))?;
                patch.patch = expanded(&place, parsed, &cluster)?.to_string();
                patch.target = expanded(&place, std::mem::take(&mut patch.target), &cluster)?;
            }
            let component = ComponentSpec { resources, patches, ..expanded(&field, component, &cluster)? };
            chosen.push((field, component));
        }
        let (resources, components, overrides, helm_credentials) = Default::default();
        let spec = BundleSpec { resources, components, overrides, helm_credentials, ..spec.substance() };
        let spec = expanded("spec", spec, &cluster)?;
        Ok(Self { facts: facts.clone(), spec, components: chosen })
    }

    pub(crate) fn namespace<'a>(&'a self, component: &'a ComponentSpec) -> &'a str {
        component.namespace.as_deref().or(self.spec.default_namespace.as_deref()).unwrap_or("default")
    }

    /// Whether its render may run Helm or Kustomize.
    pub fn needs_program(&self) -> bool {
        let needs = |it: &ComponentSpec| {
            it.helm.is_some() || it.kustomize.is_some() || it.patches.len() + it.overlays.len() > 0
        };
        self.components.iter().any(|(_, component)| needs(component))
    }

    /// `namespace/name` of the account that reads on the member are made as.
    pub fn account(&self) -> Option<String> {
        self.spec.service_account.as_ref().map(ToString::to_string)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recipe(overrides: Value, size: &str) -> Recipe {
        let components =
            json!([{"name": "db", "helm": {"values": {"a": {"x": 1, "z": 1}}}}, {"name": "app", "path": "."}]);
        let spec = serde_json::from_value(json!({"components": components, "overrides": overrides})).unwrap();
        Recipe::new(
            &spec,
            &Facts { name: size.into(), labels: [("size".into(), size.into())].into(), ..Default::default() },
        )
        .unwrap()
    }

    #[test]
    fn every_matching_override_applies_in_order_up_to_a_last_one() {
        let small = json!({"matchLabels": {"size": "small"}});
        let overrides = json!([
            {"values": {"a": {"x": 2}}},
            {"clusterSelector": small, "component": "app", "skip": true},
            {"clusterSelector": small, "values": {"b": "${{ cluster.name }}"}, "set": {"helm": {"version": "2"}}, "last": true},
            {"values": {"a": {"x": 3}}},
        ]);
        let db = json!({"name": "db", "helm": {"version": "2", "values": {"a": {"x": 2, "z": 1}, "b": "small"}}});
        assert_eq!(json!(recipe(overrides.clone(), "small").components), json!([["spec.components[0]", db]]));
        let [large, huge] = ["large", "huge"].map(|size| json!(recipe(overrides.clone(), size)));
        assert_eq!((&large, &large["components"][0][1]["helm"]["values"]["a"]["x"]), (&huge, &json!(3)));
    }
}
