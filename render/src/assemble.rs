//! One render: each component's documents from their tools, then checked, placed in namespaces, and put in order.

use std::{collections::HashMap, time::Duration};

use fairlead_shared::{
    api::{ComponentSpec, Period},
    content::{Component, Manifest, Origin, Platform, Rendered},
    json, limits,
    object::ObjectId,
};

use crate::{
    Error, Fault, Inputs, Member, Recipe, error,
    helm::{self, Session},
    manifest::Document,
    produce::{Produced, produce},
    sandbox::Deadline,
    scope::Scopes,
};

const DEFAULT_TIMEOUT: Period = Period(Duration::from_secs(5 * 60));

/// With no `platform`, charts see Helm's own idea of a cluster. With no `member`, they see a first install on an empty one.
pub fn render(
    inputs: &Inputs,
    recipe: &Recipe,
    platform: Option<&Platform>,
    member: Option<&dyn Member>,
) -> Result<Rendered, Error> {
    let mut session = Session::new(inputs, recipe, platform, member, Deadline::start());
    let mut faults = Vec::new();
    let (mut documents, mut count, mut bytes) = (Vec::new(), 0, 0);
    for (field, component) in &recipe.components {
        let Produced { objects, faults: own_faults } = produce(field, component, &mut session);
        faults.extend(own_faults);
        count += objects.len();
        if count > limits::BUNDLE_OBJECTS {
            return Err(Fault::at("spec", format!("{count} objects; the limit is {}", limits::BUNDLE_OBJECTS)).into());
        }
        // The whole is measured below. This keeps many components from filling the memory first.
        if documents.len() + 1 < recipe.components.len() {
            bytes += objects.iter().map(|document| json::bytes(&document.object).len()).sum::<usize>();
            error::too_large(Origin::at("spec"), "the rendered objects", bytes)?;
        }
        documents.push(objects);
    }

    let scopes = Scopes::of(documents.iter().flatten().map(|document| &document.object), platform);
    let mut seen = HashMap::new();
    let parts = recipe.components.iter().zip(documents);
    let components = parts
        .map(|((field, spec), documents)| place(field, spec, recipe, documents, (&scopes, &mut seen), &mut faults));
    let mut rendered = Rendered::new(components.collect());
    let bytes = rendered.components.iter().flat_map(Component::with_hooks).map(|manifest| manifest.text().len()).sum();
    faults.extend(error::too_large(Origin::at("spec"), "the rendered objects", bytes).err());
    Error::check(faults).map_err(|error| error.scrubbed(&session.redactor()))?;

    rendered.policy = recipe.spec.policy.clone();
    rendered.health = recipe.spec.health.clone();
    rendered.ignore_conditions = recipe.spec.ignore_conditions.clone();
    rendered.service_account = recipe.spec.service_account.clone();
    session.finish(&mut rendered);
    Ok(rendered)
}

fn place(
    field: &str,
    spec: &ComponentSpec,
    recipe: &Recipe,
    documents: Vec<Document>,
    (scopes, seen): (&Scopes, &mut HashMap<ObjectId, Origin>),
    faults: &mut Vec<Fault>,
) -> Component {
    let namespace = recipe.namespace(spec);
    let mut release = spec.helm.as_ref().map(|helm| helm::Sorter::new(helm::release_name(spec, helm), namespace));
    let mut manifests = Vec::new();
    for mut document in documents {
        let is_the_namespace = ObjectId::of(&document.object) == ObjectId::new("v1", "Namespace", "", namespace);
        if spec.force_namespace && !is_the_namespace && !scopes.force(&mut document.object, namespace) {
            let cause = format!(
                "{} has no namespace, but every object here is forced into one",
                ObjectId::of(&document.object).kind
            );
            faults.push(Fault::new(document.origin.clone(), cause));
        }
        scopes.place(&mut document.object, namespace);
        let sorted = match &mut release {
            Some(release) => release.sort(document),
            None => Some(document),
        };
        if let Some(Document { origin, object }) = sorted {
            manifests.push(Manifest::new(origin.clone(), &object));
            faults.extend(note(seen, ObjectId::of(&object), origin));
        }
    }
    for (index, amendment) in spec.amend.iter().enumerate() {
        faults.extend(note(
            seen,
            scopes.identify(&amendment.target, namespace),
            Origin::at(format!("{field}.amend[{index}]")),
        ));
    }
    Component {
        name: spec.name.clone(),
        namespace: namespace.into(),
        policy: spec.policy.within(&recipe.spec.policy),
        timeout: spec.timeout.unwrap_or(DEFAULT_TIMEOUT),
        manifests,
        amend: spec.amend.clone(),
        existing_namespace: spec.existing_namespace,
        release: release.map(helm::Sorter::finish),
    }
}

fn note(seen: &mut HashMap<ObjectId, Origin>, id: ObjectId, origin: Origin) -> Option<Fault> {
    match seen.get(&id) {
        Some(first) => Some(Fault::new(origin, format!("duplicate object: {id} is also at {first}"))),
        None => seen.insert(id, origin).and(None),
    }
}
