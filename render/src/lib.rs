//! Turns a Bundle's spec and files into what a cluster gets. The hub and `hubctl` both call [`render`], so what a user
//! checks offline is what is delivered.
//!
//! A render is whole or it is an error: no object is ever left out because its file was bad.

pub mod directory;
mod error;
mod manifest;
mod plain;
mod scope;
pub mod yaml;

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use fairlead_shared::{
    api::{Amendment, BundleSpec, ComponentSpec, HealthRule, ObjectRef, Period, Policy},
    content::{Component, Manifest, Origin, Rendered, Source},
    limits,
    object::ObjectId,
    rule::Rule,
};
use serde_json::Value;

pub use self::error::{Error, Fault};
use self::{manifest::Document, scope::Scopes};

const DEFAULT_NAMESPACE: &str = "default";
const DEFAULT_TIMEOUT: Period = Period(Duration::from_secs(5 * 60));
/// The name of the one component of a Bundle that lists none.
const ONLY_COMPONENT: &str = "main";

pub fn render(spec: &BundleSpec, source: &Source) -> Result<Rendered, Error> {
    let mut faults = Vec::new();
    let specs = components(spec, source, &mut faults);
    let documents: Vec<_> = specs.iter().map(|(field, spec)| read(field, spec, source, &mut faults)).collect();
    let objects = documents.iter().map(Vec::len).sum::<usize>();
    if objects > limits::BUNDLE_OBJECTS {
        return Err(Fault::at("spec", format!("{objects} objects; the limit is {}", limits::BUNDLE_OBJECTS)).into());
    }

    let scopes = Scopes::of(documents.iter().flatten().map(|document| &document.object));
    let mut seen = HashMap::new();
    let mut rendered = Rendered::new(Vec::new());
    for ((field, component), documents) in specs.into_iter().zip(documents) {
        let namespace = component.namespace.as_deref().or(spec.default_namespace.as_deref());
        let namespace = namespace.unwrap_or(DEFAULT_NAMESPACE);
        let mut manifests = Vec::new();
        for Document { origin, mut object } in documents {
            scopes.place(&mut object, namespace);
            manifests.push(Manifest::new(origin.clone(), &object));
            faults.extend(note(&mut seen, ObjectId::of(&object), origin));
        }
        for (index, amendment) in component.amend.iter().enumerate() {
            let origin = Origin::at(format!("{field}.amend[{index}]"));
            faults.extend(check_amendment(amendment).err().map(|cause| Fault::new(origin.clone(), cause)));
            faults.extend(note(&mut seen, scopes.identify(&amendment.target, namespace), origin));
        }
        faults.extend(check_policy(&field, &component.policy));
        rendered.components.push(Component {
            name: component.name,
            namespace: namespace.into(),
            policy: component.policy.within(&spec.policy),
            timeout: component.timeout.unwrap_or(DEFAULT_TIMEOUT),
            manifests,
            amend: component.amend,
        });
    }
    faults.extend(check_policy("spec", &spec.policy));
    faults.extend(spec.health.iter().enumerate().flat_map(|(index, rule)| check_rule(index, rule)));
    let bytes = rendered.manifests().map(|manifest| manifest.text().len()).sum();
    faults.extend(error::too_large(Origin::at("spec"), "the rendered objects", bytes).err());
    Error::check(faults)?;

    rendered.policy = spec.policy.clone();
    rendered.health = spec.health.clone();
    rendered.service_account = spec.service_account.clone();
    Ok(rendered)
}

/// Each component, with the field that it was written in.
fn components(spec: &BundleSpec, source: &Source, faults: &mut Vec<Fault>) -> Vec<(String, ComponentSpec)> {
    if spec.components.is_empty() {
        let only = ComponentSpec {
            path: (!source.files.is_empty()).then(|| ".".into()),
            resources: spec.resources.clone(),
            ..ComponentSpec::named(ONLY_COMPONENT.parse().expect("a valid name"))
        };
        return vec![("spec".into(), only)];
    }
    if !spec.resources.is_empty() {
        faults.push(Fault::at("spec.resources", "a Bundle with components keeps its resources in a component"));
    }
    let mut names = HashSet::new();
    let numbered = spec.components.iter().enumerate();
    let components: Vec<_> =
        numbered.map(|(index, spec)| (format!("spec.components[{index}]"), spec.clone())).collect();
    for (field, component) in components.iter().filter(|(_, component)| !names.insert(&component.name)) {
        faults.push(Fault::at(field, format!("another component is named {} already", component.name)));
    }
    components
}

fn read(field: &str, component: &ComponentSpec, source: &Source, faults: &mut Vec<Fault>) -> Vec<Document> {
    let earlier_faults = faults.len();
    let mut documents = Vec::new();
    if let Some(path) = &component.path {
        documents = plain::read(field, path, component.allow_empty, source, faults);
    }
    documents.extend(component.resources.iter().enumerate().map(|(index, resource)| Document {
        origin: Origin::at(format!("{field}.resources[{index}]")),
        object: Value::Object(resource.0.clone()),
    }));
    let objects = manifest::objects(documents, faults);
    if objects.is_empty() && component.amend.is_empty() && !component.allow_empty && faults.len() == earlier_faults {
        let cause = "there are no objects here. If all that was here should be pruned, \
                     delete the Bundle or give the component `allowEmpty: true`";
        faults.push(Fault::at(field, cause));
    }
    objects
}

fn note(seen: &mut HashMap<ObjectId, Origin>, id: ObjectId, origin: Origin) -> Option<Fault> {
    match seen.get(&id) {
        Some(first) => Some(Fault::new(origin, format!("duplicate object: {id} is also at {first}"))),
        None => seen.insert(id, origin).and(None),
    }
}

fn check_amendment(amendment: &Amendment) -> Result<(), String> {
    let sources = amendment.copy.iter().map(|copy| copy.from.object());
    for ObjectRef { api_version, kind, namespace, name } in sources.chain([amendment.target.clone()]) {
        manifest::check_identity(&api_version, &kind, namespace.as_deref().unwrap_or_default(), &name)?;
    }
    let mut set = Value::Object(amendment.set.0.clone());
    for copy in &amendment.copy {
        if !is_pointer(&copy.to) || !is_pointer(&copy.from.path) {
            return Err("`to` and `from.path` are JSON pointers, such as /data/address".into());
        } else if !fairlead_shared::json::set(&mut set, &copy.to, "".into()) {
            return Err(format!("{} leads past the end of a list, or into a scalar, in `set`", copy.to));
        }
    }
    let in_metadata = set["metadata"].as_object().into_iter().flatten().map(|(key, _)| key.as_str());
    let forbidden = ["apiVersion", "kind", "status"].into_iter().find(|key| set.get(key).is_some());
    match forbidden.or(in_metadata.into_iter().find(|key| !["labels", "annotations"].contains(key))) {
        Some(key) => Err(format!("{key} cannot be amended")),
        None if amendment.set.0.is_empty() && amendment.copy.is_empty() => Err("give `set` or `copy`".into()),
        None => Ok(()),
    }
}

fn check_policy(field: &str, policy: &Policy) -> Option<Fault> {
    let path = policy.ignore.iter().flat_map(|ignore| &ignore.paths).find(|path| !is_pointer(path))?;
    Some(Fault::at(format!("{field}.policy.ignore"), format!("{path:?} is not a JSON pointer, such as /spec/replicas")))
}

fn is_pointer(text: &str) -> bool {
    text.len() > 1 && text.starts_with('/')
}

fn check_rule(index: usize, rule: &HealthRule) -> impl Iterator<Item = Fault> {
    [("ready", Some(&rule.ready)), ("failed", rule.failed.as_ref())].into_iter().filter_map(move |(name, source)| {
        Rule::compile(source?).err().map(|cause| Fault::at(format!("spec.health[{index}].{name}"), cause))
    })
}
