//! Helm, through the real program: what `helm upgrade --install` would apply on one cluster, and its hooks.

mod chart;
mod fetch;
pub mod go;
mod hooks;
mod job;
mod relay;
mod values;

use std::collections::BTreeSet;

use fairlead_shared::{
    api::{ComponentSpec, Helm},
    content::{Digest, Platform, Reading, Rendered, Source},
    json::{self, text},
    redact::Redactor,
};
use serde_json::{Value, json};

use self::values::Values;
pub use self::{
    chart::Chart,
    fetch::{Keyring, chart_key, fetch, local_folder},
    hooks::{Sorter, sift},
    job::Job,
    relay::Member,
    values::{Supplied, ValuesRef},
};
use crate::{Fault, Inputs, Recipe, sandbox::Deadline, tree, yaml};

pub fn release_name<'a>(component: &'a ComponentSpec, helm: &'a Helm) -> &'a str {
    helm.release_name.as_deref().unwrap_or(&component.name)
}

/// What the charts of one render have in common.
pub struct Session<'a> {
    pub inputs: &'a Inputs,
    pub recipe: &'a Recipe,
    pub deadline: Deadline,
    /// With the CRDs of the components so far, which will be there when the next is applied.
    platform: Option<Platform>,
    member: Option<&'a dyn Member>,
    /// Every value that has come from a Secret.
    sensitive: BTreeSet<String>,
    /// All that charts have made of those, and of the secrets that they have generated.
    derived: BTreeSet<String>,
    salt: BTreeSet<String>,
    readings: Vec<Reading>,
}

impl<'a> Session<'a> {
    pub fn new(
        inputs: &'a Inputs,
        recipe: &'a Recipe,
        platform: Option<&Platform>,
        member: Option<&'a dyn Member>,
        deadline: Deadline,
    ) -> Self {
        let (sensitive, derived, salt, readings) = Default::default();
        Self { inputs, recipe, deadline, platform: platform.cloned(), member, sensitive, derived, salt, readings }
    }

    pub fn learn_crds<'o>(&mut self, objects: impl Iterator<Item = &'o Value>) {
        if let Some(platform) = &mut self.platform {
            platform.apis.extend(objects.flat_map(chart::defined_by));
        }
    }

    /// Takes note of a Secret that a chart has looked up.
    pub fn learn_secret(&mut self, secret: &Value) {
        self.sensitive.extend(fairlead_shared::redact::plain_values(secret));
        self.salt.extend(secret["metadata"]["uid"].as_str().map(Into::into));
    }

    pub fn learn_derived(&mut self, derived: BTreeSet<String>) {
        self.derived.extend(derived);
    }

    /// Gathers a component's chart, its values and what it may know of the member.
    pub fn prepare(
        &mut self,
        field: &str,
        component: &ComponentSpec,
        helm: &Helm,
        source: &Source,
    ) -> Result<Job<'a>, Fault> {
        let fault = |cause: String| Fault::at(field, cause);
        let unfetched = || fault("several overrides together choose this chart: let one of them name all of it".into());
        let fetched = self.inputs.charts.get(&chart_key(helm)).ok_or_else(unfetched)?;
        let overlaid = match local_folder(helm) {
            Some(folder) if !component.overlays.is_empty() && !folder.ends_with(".tgz") => {
                Some(fetched.with_own_files(tree::subtree(source, &folder)).map_err(fault)?)
            }
            _ => None,
        };
        let chart = overlaid.as_ref().unwrap_or(fetched);
        if let Some(target) = chart.foreign_schema.as_ref().filter(|_| !helm.skip_schema_validation) {
            return Err(fault(format!(
                "its schema refers to {target}, outside the chart: set `skipSchemaValidation: true`"
            )));
        }
        let values = self.values(field, component, helm, source)?;
        let traits = chart.traits.with(json::leaves(&values.real).into_iter().map(text));
        let release = release_name(component, helm);
        let namespace = self.recipe.namespace(component);
        let is_upgrade = match self.member {
            Some(member) if traits.reads_member() => member.has_release(namespace, release).map_err(fault)?,
            _ => false,
        };
        // Helm installs `crds/` before it renders.
        if let Some(platform) = &mut self.platform {
            platform.apis.extend(chart.apis.iter().cloned());
        }
        Ok(Job {
            values,
            field: field.into(),
            release: release.into(),
            namespace: namespace.into(),
            files: chart.files.clone(),
            is_upgrade,
            checks_schema: !helm.skip_schema_validation,
            platform: self.platform.clone(),
            member: self.member.filter(|_| traits.looks_up),
            traits,
            deadline: self.deadline,
        })
    }

    fn values(
        &mut self,
        field: &str,
        component: &ComponentSpec,
        helm: &Helm,
        source: &Source,
    ) -> Result<Values, Fault> {
        let fault = |part: &str, cause: String| Fault::at(format!("{field}.{part}"), cause);
        let file = |written: &String| {
            let file = tree::resolve("", written).map_err(|cause| fault("valuesFiles", cause))?;
            let bytes =
                source.files.get(&file).ok_or_else(|| fault("valuesFiles", format!("there is no {written:?}")))?;
            yaml::read_map(&file, bytes).map(Value::Object)
        };
        let layers = helm
            .layers
            .iter()
            .flat_map(|layer| [Ok(json!(layer.values))].into_iter().chain(layer.files.iter().map(file)));
        let mut values = json!({});
        for layer in helm.values_files.iter().map(file).chain([Ok(json!(helm.values))]).chain(layers) {
            json::merge(&mut values, layer?);
        }
        let mut texts = json!(helm.template_values);
        if helm.go_templates {
            go::evaluate(&mut values, &mut texts, &self.recipe.facts, self.deadline)
                .map_err(|cause| fault("values", cause))?;
        }
        for (key, document) in texts.as_object().into_iter().flatten() {
            let value: Option<Value> = yaml::read(&format!("{field}.templateValues.{key}"), text(document).as_bytes())?;
            json::merge(&mut values, json!({key: value}));
        }
        let mut values = Values::from(values);
        for from in &helm.values_from {
            let reference = ValuesRef::of(from, self.recipe.namespace(component));
            let Some(supplied) =
                reference.and_then(|it| self.supplied(&it)).map_err(|cause| fault("valuesFrom", cause))?
            else {
                continue;
            };
            if let Some(uid) = &supplied.secret {
                self.salt.insert(uid.clone());
                let leaves =
                    json::leaves(&supplied.values).into_iter().filter(|leaf| leaf.is_string() || leaf.is_number());
                self.sensitive.extend(leaves.map(|leaf| leaf.as_str().map_or_else(|| leaf.to_string(), Into::into)));
            }
            values.add(supplied);
        }
        Ok(values)
    }

    /// `None` in a render that has no hub or no member to read from.
    fn supplied(&mut self, reference: &ValuesRef) -> Result<Option<Supplied>, String> {
        let Some(member) = self.member.filter(|_| !reference.is_on_hub()) else {
            return Ok(self.inputs.values.get(&reference.to_string()).cloned());
        };
        let object = member.get(reference.collection("").join(&reference.object.name).as_str())?;
        let object: Option<Value> = object.and_then(|object| json::parse(&object).ok());
        let version =
            object.as_ref().map(|object| text(&object["metadata"]["resourceVersion"]).into()).unwrap_or_default();
        let value = Digest::of(object.as_ref().map_or("", |object| text(&object["data"][&reference.key])).as_bytes());
        self.readings.push(Reading { object: reference.object.clone(), version, key: reference.key.clone(), value });
        reference.supply(object.as_ref()).map(Some)
    }

    pub fn redactor(&self) -> Redactor {
        let mut redactor = Redactor::default();
        self.sensitive.iter().for_each(|value| redactor.learn(value.as_bytes()));
        redactor
    }

    /// Tells the agent what to watch and what to hide. It is told only the values that its manifests have anyway.
    pub fn finish(mut self, rendered: &mut Rendered) {
        if !self.sensitive.is_empty() {
            let all = String::from_utf8_lossy(&json::bytes(rendered)).into_owned();
            let is_used = |value: &String| {
                let mut redactor = Redactor::default();
                redactor.learn(value.as_bytes());
                redactor.finds(&all)
            };
            self.derived.extend(self.sensitive.into_iter().filter(is_used));
        }
        rendered.sensitive = self.derived.into_iter().collect();
        (rendered.salt, rendered.readings) = (self.salt.into_iter().collect(), self.readings);
    }
}
