//! Translates a Rancher Fleet `fleet.yaml` into a Bundle's spec. Nothing outside this module knows about Fleet.

pub mod ignore;
mod name;
mod reach;
mod schema;

use fairlead_shared::{
    api::ImageScanSpec,
    content::Source,
    json::{self, text},
    name::ONLY_COMPONENT,
    object::group_of,
};
use serde_json::{Value, json};

pub use self::name::name;
use self::{
    reach::target,
    schema::{ComparePatch, ImageScan, Matching, Options},
};
use crate::{Fault, directory::Directory, kustomize, overlay, tree, typed, yaml};

pub const CONFIGS: [&str; 2] = ["fleet.yaml", "fleet.yml"];
/// Where Fleet's agent looks for the account that a bundle names.
pub const ACCOUNTS: &str = "cattle-fleet-system";

/// The Bundle has the `given` name, or else the file's, or else the `default`.
pub fn translate(
    file: &str,
    bytes: &[u8],
    given: Option<&str>,
    default: &str,
    source: Source,
) -> Result<Directory, Fault> {
    let top: Options = yaml::read_config(file, bytes)?;
    let bundle = given.or(top.name.as_deref().filter(|name| !name.is_empty())).unwrap_or(default);
    let translator = Translator { file, source: &source, top: &top, bundle };
    let spec = typed::read(translator.spec()?).map_err(|error| Fault::at(file, error))?;
    let image_scans = top.image_scans.iter().filter(|scan| !scan.suspend).map(image_scan).collect();
    Ok(Directory { name: bundle.into(), labels: top.labels.clone(), spec, source, image_scans })
}

fn image_scan(scan: &ImageScan) -> ImageScanSpec {
    // Fleet passes over a tag after the name.
    let image =
        scan.image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(&*scan.image, |(name, _)| name);
    ImageScanSpec {
        image: image.into(),
        interval: scan.interval,
        policy: scan.policy.clone(),
        secret_ref: scan.secret_ref.clone(),
        tag_name: Some(scan.tag_name.clone()),
        ..ImageScanSpec::default()
    }
}

struct Translator<'a> {
    file: &'a str,
    source: &'a Source,
    top: &'a Options,
    bundle: &'a str,
}

/// Sets a field if there is something to say.
fn put(object: &mut Value, pointer: &str, value: impl Into<Value>) {
    let value = value.into();
    if ![Value::Null, "".into(), false.into(), json!([]), json!({})].contains(&value) {
        json::set(object, pointer, value);
    }
}

impl Translator<'_> {
    fn fault(&self, key: &str, cause: impl std::fmt::Display) -> Fault {
        Fault::at(self.file, format!("{key}: {cause}"))
    }

    fn spec(&self) -> Result<Value, Fault> {
        let top = self.top;
        let mut component = self.component("", top)?;
        json::merge(&mut component, self.sources(&[top]));
        component["name"] = ONLY_COMPONENT.into();
        let mode = json!({"mode": component["policy"]["mode"].as_str().unwrap_or("ReportDrift")});
        json::merge(&mut component, json!({"policy": mode}));

        let mut overrides = Vec::new();
        for (index, one) in top.target_customizations.iter().enumerate() {
            let key = format!("targetCustomizations[{index}].");
            let mut set = self.component(&key, one)?;
            let mut layers = json::take(&mut set, "/helm/layers").unwrap_or(json!([]));
            // The top level's options for a chart count also where only a customization names one.
            if !self.is_chart(&[top]) && self.is_chart(&[top, one]) {
                let mut helm = Self::helm(top);
                layers = [json::items(&json::take(&mut helm, "/layers").unwrap_or_default()), json::items(&layers)]
                    .concat()
                    .into();
                json::merge(&mut helm, json::take(&mut set, "/helm").unwrap_or(json!({})));
                set["helm"] = helm;
            }
            let sources = self.sources(&[top, one]);
            if sources != self.sources(&[top]) {
                json::merge(&mut set, sources);
            }
            if let Some(list) = set.pointer_mut("/helm/valuesFrom").and_then(Value::as_array_mut) {
                list.splice(..0, json::items(&component["helm"]["valuesFrom"]).iter().cloned());
            }
            let Some(mut translated) = target(one) else { continue };
            put(&mut translated, "/overlays", json::take(&mut set, "/overlays"));
            put(&mut translated, "/layers", layers);
            put(&mut translated, "/set", set);
            put(&mut translated, "/skip", one.do_not_deploy);
            put(&mut translated, "/last", top.target_customization_mode != Some(Matching::AllMatches));
            overrides.push(translated);
        }
        let mut spec = json!({"components": [component]});
        put(&mut spec, "/overrides", overrides);
        put(&mut spec, "/ignoreConditions", json!(top.ignore.conditions));
        top.override_targets.iter().try_for_each(|one| self.refuse_unsupported("overrideTargets: ", one))?;
        reach::translate(top, &mut spec).map_err(|(key, cause)| self.fault(key, cause))?;
        let account = top.service_account.as_ref().filter(|name| !name.is_empty());
        put(&mut spec, "/serviceAccount", account.map(|name| json!({"namespace": ACCOUNTS, "name": name})));
        Ok(spec)
    }

    fn refuse_unsupported(&self, key: &str, options: &Options) -> Result<(), Fault> {
        let is_customization = !key.is_empty();
        let used = [
            ("paused", is_customization && options.paused),
            ("dependsOn", is_customization && !options.depends_on.is_empty()),
            ("rolloutStrategy", is_customization && options.rollout_strategy.is_some()),
            ("imageScans", is_customization && !options.image_scans.is_empty()),
            ("helm.atomic", is_customization && options.helm.atomic && !self.top.helm.atomic),
            ("serviceAccount", is_customization && options.service_account.is_some()),
            ("ignore", is_customization && !options.ignore.conditions.is_empty()),
            ("labels", is_customization && !options.labels.is_empty()),
            ("targetCustomizations", is_customization && !options.target_customizations.is_empty()),
            ("overrideTargets", is_customization && !options.override_targets.is_empty()),
            ("clusterName", !is_customization && options.cluster_name.is_some()),
            ("clusterSelector", !is_customization && options.cluster_selector.is_some()),
            ("clusterGroup", !is_customization && options.cluster_group.is_some()),
            ("clusterGroupSelector", !is_customization && options.cluster_group_selector.is_some()),
            ("doNotDeploy", !is_customization && options.do_not_deploy),
        ];
        used.into_iter().find(|(_, is_used)| *is_used).map_or(Ok(()), |(name, _)| {
            Err(self.fault(&format!("{key}{name}"), "Fairlead cannot honour this key here"))
        })
    }

    /// Which tools make the objects, which Fleet tells from the files. The later of `layers` win.
    fn sources(&self, layers: &[&Options]) -> Value {
        let has = |folder: &str, name: &str| {
            tree::resolve(folder, name).is_ok_and(|file| self.source.files.contains_key(&file))
        };
        let last = |field: fn(&Options) -> &String| {
            layers.iter().rev().map(|it| field(it).as_str()).find(|it| !it.is_empty()).unwrap_or_default()
        };
        let dir = last(|options| &options.kustomize.dir);
        let is_kustomized = !dir.is_empty() || kustomize::FILES.iter().any(|name| has("", name));
        let is_chart = self.is_chart(layers);
        let mut sources = json!({"path": (!is_chart && !is_kustomized).then_some("."), "kustomize": is_kustomized.then(|| json!({"dir": dir}))});
        if is_chart {
            let name = Some(last(|options| &options.helm.release_name)).filter(|name| !name.is_empty());
            let templates = !layers.iter().any(|it| it.helm.disable_pre_process);
            sources["helm"] = json!({"releaseName": name.unwrap_or(self.bundle), "goTemplates": templates});
        } else if !is_kustomized {
            let all = [self.top].into_iter().chain(&self.top.target_customizations);
            let exclude: Vec<_> =
                all.flat_map(|it| &it.helm.values_files).map(String::as_str).chain([overlay::FOLDER]).collect();
            (sources["exclude"], sources["skipNonObjects"]) = (exclude.into(), true.into());
        }
        sources
    }

    fn is_chart(&self, layers: &[&Options]) -> bool {
        self.source.files.contains_key("Chart.yaml")
            || layers.iter().any(|it| !it.helm.chart.is_empty() || !it.helm.repo.is_empty())
    }

    /// The fields of a component that these options set.
    fn component(&self, key: &str, options: &Options) -> Result<Value, Fault> {
        self.refuse_unsupported(key, options)?;
        let (mut component, helm) = (json!({}), &options.helm);
        let given = |name: &Option<String>| name.clone().filter(|name| !name.is_empty());
        let namespace = |it: &Options| given(&it.namespace).or(given(&it.default_namespace));
        if given(&self.top.namespace).is_none() || given(&options.namespace).is_some() {
            put(&mut component, "/namespace", namespace(options));
        }
        put(&mut component, "/forceNamespace", given(&options.namespace).is_some());
        options.create_namespace.inspect(|create| component["existingNamespace"] = (!*create).into());
        put(&mut component, "/overlays", options.yaml.overlays.clone());
        put(&mut component, "/timeout", (helm.timeout_seconds > 0).then(|| format!("{}s", helm.timeout_seconds)));

        let mut metadata = json!({});
        for it in [self.top, options] {
            json::merge(&mut metadata, json!({"labels": it.namespace_labels, "annotations": it.namespace_annotations}));
        }
        let name = given(&options.namespace)
            .or(given(&self.top.namespace))
            .or(namespace(options))
            .or(namespace(self.top))
            .unwrap_or("default".into());
        let mut also_delete = Vec::from_iter(
            (options.delete_crd_resources || self.top.delete_crd_resources).then_some("CustomResourceDefinition"),
        );
        if options.delete_namespace || self.top.delete_namespace {
            metadata["name"] = name.into();
            component["resources"] = json!([{"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}]);
            component["amend"] = json!([]);
            also_delete.push("Namespace");
        } else if metadata != json!({"labels": {}, "annotations": {}}) {
            component["amend"] = json!([{"target": {"apiVersion": "v1", "kind": "Namespace", "name": name}, "set": {"metadata": metadata}}]);
        }

        put(&mut component, "/policy/alsoDelete", also_delete);
        put(
            &mut component,
            "/policy/onRemove",
            options.keep_resources.map(|keep| if keep { "Keep" } else { "DeleteExceptData" }),
        );
        put(
            &mut component,
            "/policy/mode",
            options.correct_drift.as_ref().map(|it| if it.enabled { "Enforce" } else { "ReportDrift" }),
        );
        put(
            &mut component,
            "/policy/recreate",
            helm.force || options.correct_drift.as_ref().is_some_and(|it| it.force),
        );
        put(&mut component, "/policy/takeover", helm.take_ownership.then_some("Always"));
        if !options.diff.compare_patches.is_empty() {
            let patches =
                self.top.diff.compare_patches.iter().filter(|_| !key.is_empty()).chain(&options.diff.compare_patches);
            let ignores = patches
                .map(|patch| ignore_of(patch).map_err(|cause| self.fault(&format!("{key}diff.comparePatches"), cause)));
            put(&mut component, "/policy/ignore", ignores.collect::<Result<Vec<_>, _>>()?);
        }
        if self.is_chart(&[self.top, options]) {
            put(&mut component, "/helm", Self::helm(options));
        }
        Ok(component)
    }

    fn helm(options: &Options) -> Value {
        let (mut translated, helm) = (json!({}), &options.helm);
        // What Fleet would read as a Go template must not be taken for one of ours.
        let mut values = json!(helm.values.clone().unwrap_or_default());
        let _ = json::each_string(&mut values, &mut |string| {
            *string = text(string).replace("${{", "${{ '${{' }}").into();
            Ok::<_, ()>(())
        });
        let mut layer = json!({});
        put(&mut layer, "/values", values);
        put(&mut layer, "/files", helm.values_files.clone());
        let from = helm.values_from.iter().flat_map(|from| {
            let keys = [("configMapKeyRef", &from.config_map_key_ref), ("secretKeyRef", &from.secret_key_ref)];
            keys.into_iter().filter_map(|(kind, key)| Some(json!({kind: key.as_ref()?, "from": "Member"})))
        });
        put(&mut translated, "/repo", helm.repo.as_str());
        put(&mut translated, "/chart", helm.chart.as_str());
        put(
            &mut translated,
            "/version",
            if helm.version.is_number() { helm.version.to_string().into() } else { helm.version.clone() },
        );
        put(&mut translated, "/layers", Vec::from_iter(Some(layer).filter(|layer| *layer != json!({}))));
        put(&mut translated, "/templateValues", json!(helm.template_values));
        put(&mut translated, "/valuesFrom", from.collect::<Vec<_>>());
        put(&mut translated, "/skipSchemaValidation", helm.skip_schema_validation);
        put(&mut translated, "/skipDependencies", helm.disable_dependency_update);
        translated
    }
}

fn ignore_of(patch: &ComparePatch) -> Result<Value, String> {
    if patch.name.as_ref().is_some_and(|name| name.contains(['*', '[', '(', '|', '^', '$', '+', '?'])) {
        return Err("Fairlead cannot honour a pattern as `name`: list the objects, or leave the name out".into());
    } else if let Some(operation) = patch.operations.iter().find(|it| !["remove", "ignore"].contains(&it.op.as_str())) {
        return Err(format!("Fairlead cannot honour the operation {:?}, only remove and ignore", operation.op));
    }
    let removed = patch.operations.iter().filter(|it| it.op == "remove").map(|it| &it.path);
    let mut ignore = json!({"group": patch.api_version.as_deref().map(group_of)});
    put(&mut ignore, "/kind", patch.kind.clone());
    put(&mut ignore, "/namespace", patch.namespace.clone());
    put(&mut ignore, "/name", patch.name.clone());
    put(&mut ignore, "/paths", json!(removed.chain(&patch.json_pointers).collect::<Vec<_>>()));
    put(&mut ignore, "/wholeObject", patch.operations.iter().any(|it| it.op == "ignore"));
    Ok(ignore)
}
