//! Helm, through the real program: what `helm upgrade --install` would apply on one cluster, and its hooks.

mod chart;
mod fetch;
pub mod go;
mod hooks;
mod relay;
mod values;

use std::collections::BTreeSet;

use fairlead_shared::{
    api::{ComponentSpec, Helm},
    content::{Digest, Origin, Platform, Reading, Rendered, Source},
    json::{self, text},
    redact::Redactor,
};
use serde_json::{Value, json};

pub use self::{
    chart::Chart,
    fetch::{Keyring, chart_key, fetch, local_folder},
    hooks::{Sorter, sift},
    relay::Member,
    values::{Supplied, ValuesRef},
};
use crate::{
    Fault, Inputs, Recipe,
    manifest::Document,
    sandbox::{Deadline, Network, Sandbox},
    tree, yaml,
};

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
        let (sensitive, salt, readings) = Default::default();
        Self { inputs, recipe, deadline, platform: platform.cloned(), member, sensitive, salt, readings }
    }

    pub fn learn_crds<'o>(&mut self, objects: impl Iterator<Item = &'o Value>) {
        if let Some(platform) = &mut self.platform {
            platform.apis.extend(objects.flat_map(chart::defined_by));
        }
    }

    pub fn template(
        &mut self,
        field: &str,
        component: &ComponentSpec,
        helm: &Helm,
        source: &Source,
    ) -> Result<Vec<Document>, Fault> {
        let fault = |cause: String| Fault::at(field, cause);
        let unfetched = || fault("several overrides together choose this chart: let one of them name all of it".into());
        let chart = self.inputs.charts.get(&chart_key(helm)).ok_or_else(unfetched)?;
        if let Some(target) = chart.foreign_schema.as_ref().filter(|_| !helm.skip_schema_validation) {
            return Err(fault(format!(
                "its schema refers to {target}, outside the chart: set `skipSchemaValidation: true`"
            )));
        }
        let values = self.values(field, component, helm, source)?;
        let mut files = chart.files.clone();
        if let Some(folder) =
            local_folder(helm).filter(|folder| !component.overlays.is_empty() && !folder.ends_with(".tgz"))
        {
            files.files.retain(|file, _| tree::folder(file) == "charts");
            files.files.extend(tree::subtree(source, &folder).files);
        }
        let output = self.run(component, helm, chart, &files, &values).map_err(fault)?;
        split(field, &output)
    }

    fn run(
        &mut self,
        component: &ComponentSpec,
        helm: &Helm,
        chart: &Chart,
        files: &Source,
        values: &Value,
    ) -> Result<Vec<u8>, String> {
        let (name, namespace, traits) = (
            release_name(component, helm),
            self.recipe.namespace(component),
            chart.traits.with(json::leaves(values).into_iter().map(text)),
        );
        let sandbox = Sandbox::new(self.deadline)?;
        sandbox.unpack("chart", files)?;
        sandbox.write("values.json", &json::bytes(values))?;
        let mut command = sandbox.command("helm", Network::Closed)?;
        command.args(["template", "--include-crds", "--values=values.json", &format!("--namespace={namespace}")]);
        command.args(helm.skip_schema_validation.then_some("--skip-schema-validation"));
        let is_upgrade =
            self.member.filter(|_| traits.reads_member()).map_or(Ok(false), |it| it.has_release(namespace, name))?;
        command.arg(if is_upgrade { "--is-upgrade" } else { "--take-ownership" });

        let member = self.member.filter(|_| traits.looks_up);
        // Helm installs `crds/` before it renders.
        self.platform.iter_mut().for_each(|platform| platform.apis.extend(chart.apis.iter().cloned()));
        let (Some(member), Some(platform)) = (member, &self.platform) else {
            if let Some(platform) = &self.platform {
                let names = platform.apis.iter().flat_map(chart::names);
                command.arg(format!("--kube-version={}", platform.version));
                command.args(names.collect::<BTreeSet<_>>().into_iter().map(|name| format!("--api-versions={name}")));
            }
            return sandbox.run(command.args(["--", name, "./chart"]));
        };
        command.args([
            "--dry-run=server",
            "--disable-openapi-validation",
            "--qps=1000",
            "--burst-limit=1000",
            "--",
            name,
            "./chart",
        ]);
        let (output, relayed) = relay::serve(member, platform, |kubeconfig| {
            sandbox.write("kubeconfig", kubeconfig).and_then(|()| sandbox.run(&mut command))
        })?;
        for secret in &relayed.secrets {
            self.sensitive.extend(fairlead_shared::redact::plain_values(secret));
            self.salt.extend(secret["metadata"]["uid"].as_str().map(Into::into));
        }
        relayed.failure.map_or(output, |failure| Err(format!("cannot read the member: {failure}")))
    }

    fn values(&mut self, field: &str, component: &ComponentSpec, helm: &Helm, source: &Source) -> Result<Value, Fault> {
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
        for from in &helm.values_from {
            let reference = ValuesRef::of(from, self.recipe.namespace(component));
            let Some(mut supplied) =
                reference.and_then(|it| self.supplied(&it)).map_err(|cause| fault("valuesFrom", cause))?
            else {
                continue;
            };
            if let Some(uid) = supplied.secret {
                self.salt.insert(uid);
                let leaves =
                    json::leaves(&supplied.values).into_iter().filter(|leaf| leaf.is_string() || leaf.is_number());
                self.sensitive.extend(leaves.map(|leaf| leaf.as_str().map_or_else(|| leaf.to_string(), Into::into)));
            }
            json::merge(&mut values, supplied.values.take());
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
    pub fn finish(self, rendered: &mut Rendered) {
        if !self.sensitive.is_empty() {
            let all = String::from_utf8_lossy(&json::bytes(rendered)).into_owned();
            let is_used = |value: &String| {
                let mut redactor = Redactor::default();
                redactor.learn(value.as_bytes());
                redactor.finds(&all)
            };
            rendered.sensitive = self.sensitive.into_iter().filter(is_used).collect();
        }
        (rendered.salt, rendered.readings) = (self.salt.into_iter().collect(), self.readings);
    }
}

/// Helm's output as documents, each with the template that it came from.
fn split(field: &str, output: &[u8]) -> Result<Vec<Document>, Fault> {
    let (output, mut budget, mut documents) =
        (format!("\n{}", String::from_utf8_lossy(output)), yaml::Budget::default(), Vec::new());
    for (index, part) in output.split("\n---\n# Source: ").enumerate() {
        let (file, text) = if index == 0 { (field, part) } else { part.split_once('\n').unwrap_or((part, "")) };
        let read = yaml::documents(file, format!("{text}\n").as_bytes(), &mut budget)?;
        documents.extend(read.into_iter().map(|document| Document { origin: Origin::at(file), ..document }));
    }
    Ok(documents)
}
