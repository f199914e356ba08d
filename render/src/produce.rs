//! One component's objects: its manifests, then its chart, then its kustomization, then its patches.

use std::thread;

use fairlead_shared::{
    api::ComponentSpec,
    content::{Origin, Source},
    facts::Facts,
    object::{ObjectId, SECRET},
    template,
};
use serde_json::{Value, json};

use crate::{
    Fault, error,
    helm::{self, Job, Session},
    kustomize,
    manifest::{self, Document},
    overlay, plain,
    sandbox::Deadline,
    secrecy::{decoy::Replay, derived, errors},
};

/// With any fault, the objects are not all there.
#[derive(Clone, Default)]
pub struct Produced {
    pub objects: Vec<Document>,
    pub faults: Vec<Fault>,
}

impl From<Fault> for Produced {
    fn from(fault: Fault) -> Self {
        Self { objects: Vec::new(), faults: vec![fault] }
    }
}

impl Produced {
    fn values(&self) -> Vec<&Value> {
        self.objects.iter().map(|document| &document.object).collect()
    }
}

pub fn produce(field: &str, component: &ComponentSpec, session: &mut Session) -> Produced {
    let mut produced = run_tools(field, component, session).unwrap_or_else(Produced::from);
    let is_empty = produced.objects.is_empty() && component.amend.is_empty();
    if is_empty && !component.allow_empty && produced.faults.is_empty() {
        produced.faults.push(empty(field));
    }
    session.learn_crds(produced.objects.iter().map(|document| &document.object));
    produced
}

fn empty(field: &str) -> Fault {
    let cause = "there are no objects here. If all that was here should be pruned, \
                 delete the Bundle or give the component `allowEmpty: true`";
    Fault::at(field, cause)
}

fn run_tools(field: &str, component: &ComponentSpec, session: &mut Session) -> Result<Produced, Fault> {
    let deadline = session.deadline;
    let source = overlay::apply(&format!("{field}.overlays"), &component.overlays, &session.inputs.source, deadline)?;
    let stages = Stages { field, component, source: &source, deadline };
    let mut manifests = stages.manifests(&session.recipe.facts)?;
    let Some(helm) = &component.helm else { return Ok(stages.transform(manifests)) };
    match session.prepare(&format!("{field}.helm"), component, helm, &source) {
        Ok(job) => Ok(with_chart(&stages, &manifests, &job, session)),
        Err(fault) => {
            manifests.faults.push(fault);
            Ok(manifests)
        }
    }
}

/// Renders the chart, and finds out what of the result has come from a Secret.
fn with_chart(stages: &Stages, manifests: &Produced, job: &Job, session: &mut Session) -> Produced {
    let trial = |values: &Value, member: &Replay| stages.after_chart(manifests.clone(), job.trial(values, member));
    let (mut real, relayed, early_decoy) = thread::scope(|scope| {
        // A chart that looks things up has to wait for the answers that the real run gets.
        let can_start = job.values.has_secrets() && !job.looks_up();
        let decoy = can_start.then(|| scope.spawn(|| trial(&job.values.decoy, &Replay::default())));
        let (documents, relayed) = job.run();
        let real = stages.after_chart(manifests.clone(), documents);
        (real, relayed, decoy.and_then(|thread| thread.join().ok()))
    });
    relayed.answers.each_secret().for_each(|secret| session.learn_secret(secret));
    if let Some(failure) = relayed.failure {
        return Fault::at(format!("{}.helm", stages.field), format!("cannot read the member: {failure}")).into();
    }

    let has_read_secrets = job.values.has_secrets() || relayed.answers.each_secret().next().is_some();
    let ships_secret = real.objects.iter().any(|document| ObjectId::of(&document.object).is(SECRET));
    let has_made_secrets = job.makes_secrets() && ships_secret && real.faults.is_empty();
    if !has_read_secrets && !has_made_secrets {
        return real;
    }
    let decoy = early_decoy.unwrap_or_else(|| trial(&job.values.decoy, &relayed.answers.with_decoys()));
    // A chart may refuse a decoy that lacks the form that it expects.
    let needs_another = has_read_secrets && !decoy.faults.is_empty() && decoy.faults != real.faults;
    let bare = needs_another.then(|| trial(&job.values.public, &relayed.answers.without_secrets()));
    let trials: Vec<_> = [decoy].into_iter().chain(bare).collect();

    if real.faults.is_empty() {
        let whole = trials.iter().find(|trial| trial.faults.is_empty());
        let public = whole.map(Produced::values).unwrap_or_default();
        session.learn_derived(derived::between(&real.values(), &public, job.files()));
    }
    for fault in &mut real.faults {
        if !trials.iter().any(|trial| trial.faults.contains(fault)) {
            fault.cause = errors::kind_only(&fault.cause);
        }
    }
    real
}

struct Stages<'a> {
    field: &'a str,
    component: &'a ComponentSpec,
    /// With the component's overlays.
    source: &'a Source,
    deadline: Deadline,
}

impl Stages<'_> {
    /// Each tool that a component names must give something of its own, whatever the others give.
    fn require(&self, part: &str, objects: &[Document], faults: &[Fault]) -> Result<(), Fault> {
        let is_owned = |document: &Document| {
            self.component.helm.is_none() || document.object["metadata"]["annotations"]["helm.sh/hook"].is_null()
        };
        if self.component.allow_empty || !faults.is_empty() || objects.iter().any(is_owned) {
            return Ok(());
        }
        Err(empty(&format!("{}{part}", self.field)))
    }

    /// Those of `path` and `resources`.
    fn manifests(&self, facts: &Facts) -> Result<Produced, Fault> {
        let mut faults = Vec::new();
        let mut documents = plain::read(self.field, self.component, self.source, &mut faults);
        if self.component.path.is_some() {
            documents.retain(|document| !manifest::is_nothing(&document.object));
            self.require("", &documents, &faults)?;
        }
        documents.extend(self.component.resources.iter().enumerate().map(|(index, resource)| Document {
            origin: Origin::at(format!("{}.resources[{index}]", self.field)),
            object: Value::Object(resource.0.clone()),
        }));
        if self.component.template {
            faults.extend(self.expand(&mut documents, facts)?);
        }
        let objects = manifest::objects(documents, &mut faults);
        Ok(Produced { objects, faults })
    }

    /// Gives the faults of single templates. Running out of time or space ends it at once.
    fn expand(&self, documents: &mut [Document], facts: &Facts) -> Result<Vec<Fault>, Fault> {
        let cluster = json!(facts);
        let mut faults = Vec::new();
        let mut bytes = 0;
        let mut spend = |more| {
            bytes += more;
            error::excess("what its templates give", bytes).map_or_else(|| self.deadline.check(), Err)
        };
        for Document { origin, object } in documents {
            let expanded = template::expand_with(object, &cluster, &mut spend);
            spend(0).map_err(|cause| Fault::new(origin.clone(), cause))?;
            match expanded {
                Ok(()) => {}
                // The error quotes the template, which may be part of a password that only looks like one.
                Err(_) if ObjectId::of(object).is(SECRET) => {
                    let cause = "a template in this Secret is not valid, or reads what this cluster does not have";
                    faults.push(Fault::new(origin.clone(), cause));
                }
                Err(cause) => faults.push(Fault::new(origin.clone(), cause)),
            }
        }
        Ok(faults)
    }

    fn after_chart(&self, mut produced: Produced, chart: Result<Vec<Document>, Fault>) -> Produced {
        let released = chart.and_then(|mut documents| {
            helm::sift(&mut documents);
            let released = manifest::objects(documents, &mut produced.faults);
            self.require(".helm", &released, &produced.faults)?;
            Ok(released)
        });
        match released {
            Ok(released) => produced.objects.extend(released),
            Err(fault) => produced.faults.push(fault),
        }
        self.transform(produced)
    }

    /// The kustomization and the patches.
    fn transform(&self, produced: Produced) -> Produced {
        if !produced.faults.is_empty() {
            return produced;
        }
        let mut faults = Vec::new();
        let objects = self.kustomize(produced.objects, &mut faults).unwrap_or_else(|fault| {
            faults.push(fault);
            Vec::new()
        });
        Produced { objects, faults }
    }

    fn kustomize(&self, mut objects: Vec<Document>, faults: &mut Vec<Fault>) -> Result<Vec<Document>, Fault> {
        let Self { field, component, source, deadline } = *self;
        if let Some(kustomize) = &component.kustomize {
            let built = kustomize::build(&format!("{field}.kustomize"), &kustomize.dir, source, objects, deadline)?;
            objects = manifest::objects(built, faults);
            self.require(".kustomize", &objects, faults)?;
        }
        if !component.patches.is_empty() && !objects.is_empty() {
            let patched = kustomize::patch(&format!("{field}.patches"), objects, &component.patches, deadline)?;
            objects = manifest::objects(patched, faults);
        }
        Ok(objects)
    }
}
