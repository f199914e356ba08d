//! What can be found wrong with a spec before any cluster or file is known.

use std::collections::HashSet;

use fairlead_shared::{
    api::{Amendment, BundleSpec, ComponentSpec, HealthRule, ObjectRef, Policy},
    rule::Rule,
    schedule::check_window,
    template,
};
use serde_json::Value;

use crate::{Error, Fault, ValuesRef, manifest, recipe};

pub fn check(spec: &BundleSpec) -> Result<(), Error> {
    let (mut faults, mut names) = (Vec::new(), HashSet::new());
    if !spec.components.is_empty() && !spec.resources.is_empty() {
        faults.push(Fault::at("spec.resources", "a Bundle with components keeps its resources in a component"));
    }
    let components = recipe::components(spec);
    for (field, component) in &components {
        if !names.insert(&component.name) {
            faults.push(Fault::at(field, format!("another component is named {} already", component.name)));
        }
        faults.extend(check_component(field, component));
    }
    for (index, one) in spec.overrides.iter().enumerate() {
        let field = format!("spec.overrides[{index}]");
        let concerned =
            components.iter().filter(|(_, it)| one.component.as_ref().is_none_or(|named| *named == it.name));
        match concerned.map(|(_, component)| recipe::overridden(component, index, one)).collect::<Result<Vec<_>, _>>() {
            Err(fault) => faults.push(fault),
            Ok(changed) if changed.is_empty() => faults.push(Fault::at(field, "the Bundle has no such component")),
            Ok(changed) if !one.values.0.is_empty() && changed.iter().all(|it| it.helm.is_none()) => {
                faults.push(Fault::at(field, "`values` are for a chart, and there is none here"));
            }
            Ok(changed) if faults.is_empty() => {
                faults.extend(changed.iter().flat_map(|it| check_component(&field, it)))
            }
            Ok(_) => {}
        }
    }
    faults.extend(check_policy("spec", &spec.policy));
    faults.extend(spec.health.iter().enumerate().flat_map(|(index, rule)| check_rule(index, rule)));
    faults.extend(check_reach(spec));
    Error::check(faults)
}

fn check_reach(spec: &BundleSpec) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (index, _) in spec.depends_on.iter().enumerate().filter(|(_, it)| it.name.is_some() == it.selector.is_some()) {
        faults.push(Fault::at(format!("spec.dependsOn[{index}]"), "give either `name` or `selector`"));
    }
    let (Some(rollout), mut names) = (&spec.rollout, HashSet::new()) else { return faults };
    for (index, stage) in rollout.stages.iter().enumerate() {
        let field = format!("spec.rollout.stages[{index}]");
        if !names.insert(&stage.name) {
            faults.push(Fault::at(field, format!("another stage is named {} already", stage.name)));
        } else if stage.target() == Default::default() && index + 1 < rollout.stages.len() {
            faults
                .push(Fault::at(field, "a stage that selects no clusters takes all the rest, so it must be the last"));
        }
    }
    for (index, window) in rollout.windows.iter().enumerate() {
        faults
            .extend(check_window(window).err().map(|cause| Fault::at(format!("spec.rollout.windows[{index}]"), cause)));
    }
    faults
}

fn check_component(field: &str, component: &ComponentSpec) -> Vec<Fault> {
    let mut faults = Vec::from_iter(check_policy(field, &component.policy));
    for (index, amendment) in component.amend.iter().enumerate() {
        faults
            .extend(check_amendment(amendment).err().map(|cause| Fault::at(format!("{field}.amend[{index}]"), cause)));
    }
    let Some(helm) = &component.helm else { return faults };
    let mut fault = |cause: String| faults.push(Fault::at(format!("{field}.helm"), cause));
    if [&helm.repo, &helm.chart, &helm.version].iter().any(|text| template::is_used(text)) {
        fault(
            "a chart is fetched once for all clusters, so choose another with an override's `set`, not a template"
                .into(),
        );
    }
    for from in &helm.values_from {
        match ValuesRef::of(from, "") {
            Ok(reference) if reference.is_on_hub() && template::is_used(&reference.to_string()) => {
                fault(
                    "values on the hub are read once for all clusters, so choose others with an override's `set`"
                        .into(),
                );
            }
            reference => reference.err().into_iter().for_each(&mut fault),
        }
    }
    faults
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
    if policy.ignore.iter().any(|ignore| ignore.paths.is_empty() && !ignore.whole_object) {
        return Some(Fault::at(format!("{field}.policy.ignore"), "give `paths`, or `wholeObject: true`"));
    }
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
