//! All that one revision needs from outside its spec, and the key that says when two renders would be the same.

use std::collections::{BTreeMap, BTreeSet};

use fairlead_shared::{
    api::{BundleSpec, Helm, Side},
    content::{Digest, Platform, Source},
    json, template,
};
use serde_json::{Value, json};

use crate::{
    Chart, Recipe, Supplied, ValuesRef,
    helm::{chart_key, go},
    overlay, recipe, tree, yaml,
};

#[derive(Default)]
pub struct Inputs {
    pub source: Source,
    /// By the keys in [`Wants::charts`].
    pub charts: BTreeMap<String, Chart>,
    /// By the text of each of [`Wants::values`].
    pub values: BTreeMap<String, Supplied>,
}

/// What a spec needs fetched and read, for any cluster.
#[derive(Default)]
pub struct Wants {
    /// By key, each with the field that asks for it.
    pub charts: BTreeMap<String, (String, Helm)>,
    pub values: BTreeSet<ValuesRef>,
}

impl Wants {
    pub fn of(spec: &BundleSpec) -> Self {
        let mut wants = Self::default();
        for (field, component) in recipe::components(spec) {
            let changes = spec.overrides.iter().enumerate().filter(|(_, one)| !one.set.0.is_empty());
            let variants = changes.filter_map(|(index, one)| recipe::overridden(&component, index, one).ok());
            for helm in variants.filter_map(|variant| variant.helm).chain(component.helm.clone()) {
                let references = helm.values_from.iter().filter_map(|from| ValuesRef::of(from, "").ok());
                wants.values.extend(references.filter(ValuesRef::is_on_hub));
                wants.charts.insert(chart_key(&helm), (format!("{field}.helm"), helm));
            }
        }
        wants
    }
}

impl Inputs {
    /// Each chart of a recipe, with the text of all its values that are known here.
    fn charts_of<'a>(&'a self, recipe: &'a Recipe) -> impl Iterator<Item = (&'a Helm, Option<&'a Chart>, String)> {
        let charts = recipe.components.iter().filter_map(|(_, component)| component.helm.as_ref());
        charts.map(|helm| {
            let files = helm.values_files.iter().chain(helm.layers.iter().flat_map(|layer| &layer.files));
            let files = files.filter_map(|file| {
                yaml::read::<Value>(file, self.source.files.get(&tree::resolve("", file).ok()?)?).ok()?
            });
            let supplied: Vec<_> = self.supplied(helm).flatten().map(|supplied| &supplied.values).collect();
            let values = json!([helm.values, helm.layers, helm.template_values, files.collect::<Vec<_>>(), supplied]);
            (helm, self.charts.get(&chart_key(helm)), go::texts_of(&values).join("\n"))
        })
    }

    fn supplied<'a>(&'a self, helm: &'a Helm) -> impl Iterator<Item = Option<&'a Supplied>> {
        let references = helm.values_from.iter().filter_map(|from| ValuesRef::of(from, "").ok());
        references.map(|reference| self.values.get(&reference.to_string()))
    }

    pub fn needs(&self, recipe: &Recipe) -> Needs {
        let mut needs = Needs::default();
        let components = recipe.components.iter().map(|(_, component)| component).filter(|it| it.helm.is_some());
        for (component, (helm, chart, values)) in components.zip(self.charts_of(recipe)) {
            needs.platform = true;
            needs.member |= helm.values_from.iter().any(|from| from.from == Side::Member);
            if let Some(chart) = chart {
                let traits = chart.traits_under(overlay::each(&component.overlays, &self.source)).with([&*values]);
                // The key has only what the chart itself asks of the platform.
                let is_beyond_key =
                    !component.overlays.is_empty() && traits.asks_more_than(&chart.traits.with([&*values]));
                needs.member |= traits.reads_member();
                needs.own_render |= traits.is_random || is_beyond_key;
            }
            needs.own_render |= needs.member;
        }
        needs
    }

    /// Of everything that should cause another render when it changes. That is not what `lookup` finds, or whether the
    /// release is installed: a render changes both, and Helm does not act on them by itself either.
    ///
    /// Of the platform and the cluster's facts, only what is mentioned counts. Otherwise any new CRD or annotation would
    /// upgrade every release.
    pub fn key(&self, recipe: &Recipe, platform: Option<&Platform>) -> Digest {
        let (mut charts, mut go_templates) = (Vec::new(), String::new());
        for (helm, chart, values) in self.charts_of(recipe) {
            let seen = chart
                .zip(platform)
                .map(|(chart, platform)| chart.traits.with([&*values]).seen_of(platform, &chart.apis));
            charts.push(json!([chart.map(|chart| chart.digest), self.supplied(helm).collect::<Vec<_>>(), seen]));
            go_templates.extend(helm.go_templates.then_some(values));
        }
        let mut templates = Vec::new();
        for (_, component) in recipe.components.iter().filter(|(_, component)| component.template) {
            templates.push(json!(component.resources).to_string());
            let files = self.source.files.values().filter(|_| component.path.is_some());
            templates.extend(files.map(|bytes| encoding_rs::UTF_8.decode(bytes).0.into_owned()));
        }
        let mut facts = json!(recipe.facts);
        let is_read =
            |fact: &str| go::may_read(&go_templates, fact) || templates.iter().any(|it| template::may_read(it, fact));
        json::map_at(&mut facts, &[]).retain(|fact, _| is_read(fact));
        Digest::of(&json::bytes(&(recipe, charts, facts)))
    }
}

/// What a recipe's render takes.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub platform: bool,
    /// It asks the member something.
    pub member: bool,
    /// It is good for one cluster only, because it reads the member, has random values, or depends on more than its key.
    pub own_render: bool,
}

#[cfg(test)]
mod tests {
    use super::*;
    use fairlead_shared::facts::Facts;

    /// Whether the key differs for a cluster with another name, and for one with other labels.
    fn depends_on(component: Value) -> [bool; 2] {
        let spec = serde_json::from_value(json!({"components": [component]})).unwrap();
        let key = |facts| Inputs::default().key(&Recipe::new(&spec, &facts).unwrap(), None);
        let others = [
            Facts { name: "a".into(), ..Facts::default() },
            Facts { labels: [("a".into(), "b".into())].into(), ..Facts::default() },
        ];
        others.map(|other| key(other) != key(Facts::default()))
    }

    #[test]
    fn a_key_depends_on_the_facts_that_a_template_may_read_and_no_others() {
        let cel = |text: &str| depends_on(json!({"name": "a", "template": true, "resources": [{"a": text}]}));
        let go = |text: &str| depends_on(json!({"name": "a", "helm": {"goTemplates": true, "values": {text: 1}}}));
        assert_eq!(
            [cel("${{ cluster.name }}"), cel("${{ cluster['na' + 'me'] }}"), cel("cluster")],
            [[true, false], [true, true], [false, false]]
        );
        assert_eq!(
            [go("${ .ClusterLabels.a }"), go("${ toJson . }"), go("a. b")],
            [[false, true], [true, true], [false, false]]
        );
    }

    #[test]
    fn what_an_overlay_adds_to_a_chart_counts_in_its_needs_and_not_in_its_key() {
        let spec = json!({"components": [{"name": "a", "helm": {}, "overlays": ["x"]}]});
        let spec: BundleSpec = serde_json::from_value(spec).unwrap();
        let recipe = Recipe::new(&spec, &Facts::default()).unwrap();
        let inputs = |added: &'static str| {
            let mut source = Source { files: [("Chart.yaml".into(), "name: a".into())].into() };
            let charts = [(chart_key(&Helm::default()), Chart::new(source.clone()).unwrap())].into();
            source.files.insert("overlays/x/templates/a.yaml".into(), added.into());
            Inputs { source, charts, values: BTreeMap::new() }
        };
        let platform = Platform::new("v1.34.0".into(), BTreeSet::new());
        for (added, member, own_render) in [
            ("{{ .Values.a }}", false, false),
            (r#"{{ lookup "v1" "Secret" "a" "b" }}"#, true, true),
            ("{{ .Release.IsUpgrade }}", true, true),
            ("{{ randAlpha 8 }}", false, true),
            ("{{ .Capabilities.KubeVersion }}", false, true),
        ] {
            let needs = inputs(added).needs(&recipe);
            assert_eq!((needs.member, needs.own_render), (member, own_render), "{added}");
            assert_eq!(inputs(added).key(&recipe, Some(&platform)), inputs("").key(&recipe, Some(&platform)));
        }
    }

    #[test]
    fn templates_cannot_fill_the_memory() {
        let object = json!({"apiVersion": "v1", "kind": "A", "metadata": {"name": "a"}, "a": "${{ cluster.name }}".repeat(10_000)});
        let spec =
            serde_json::from_value(json!({"components": [{"name": "a", "template": true, "resources": [object]}]}));
        let recipe = Recipe::new(&spec.unwrap(), &Facts { name: "a".repeat(1 << 20), ..Facts::default() }).unwrap();
        let error = crate::render(&Inputs::default(), &recipe, None, None).unwrap_err().to_string();
        assert!(error.ends_with("the limit is 64 MiB"), "{error}");
    }
}
