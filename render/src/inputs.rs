//! All that one revision needs from outside its spec, and the key that says when two renders would be the same.

use std::collections::{BTreeMap, BTreeSet};

use fairlead_shared::{
    api::{BundleSpec, Helm},
    content::{Digest, Platform, Source},
    json,
};
use serde_json::json;

use crate::{
    Chart, Recipe, Supplied, ValuesRef,
    helm::{Traits, chart_key},
    recipe,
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
    fn charts_of<'a>(&'a self, recipe: &'a Recipe) -> impl Iterator<Item = (&'a Helm, Option<&'a Chart>)> {
        let charts = recipe.components.iter().filter_map(|(_, component)| component.helm.as_ref());
        charts.map(|helm| (helm, self.charts.get(&chart_key(helm))))
    }

    pub fn needs_platform(&self, recipe: &Recipe) -> bool {
        self.charts_of(recipe).next().is_some()
    }

    /// Whether a render asks the member anything.
    pub fn reads_member(&self, recipe: &Recipe) -> bool {
        self.charts_of(recipe).any(|(helm, chart)| chart.is_some_and(|chart| chart.reads_member(helm)))
    }

    /// Whether a render is good for one cluster only, because it reads the member or has random values in it.
    pub fn is_unique(&self, recipe: &Recipe) -> bool {
        let is_random =
            |(helm, chart): (_, Option<&Chart>)| chart.is_some_and(|chart| chart.traits.with(helm).is_random);
        self.reads_member(recipe) || self.charts_of(recipe).any(is_random)
    }

    /// Of everything that should cause another render when it changes. That is not what `lookup` finds, or whether the
    /// release is installed: a render changes both, and Helm does not act on them by itself either.
    ///
    /// Of the platform, only what the charts mention counts. Otherwise any new CRD would upgrade every release.
    pub fn key(&self, recipe: &Recipe, platform: Option<&Platform>) -> Digest {
        let charts = self.charts_of(recipe).map(|(helm, chart)| {
            let traits: Option<Traits> = chart.map(|chart| chart.traits.with(helm));
            let references = helm.values_from.iter().filter_map(|from| ValuesRef::of(from, "").ok());
            let values: Vec<_> = references.map(|reference| self.values.get(&reference.to_string())).collect();
            json!([
                chart.map(|chart| chart.digest),
                values,
                traits.zip(platform).map(|(traits, platform)| traits.seen_of(platform))
            ])
        });
        Digest::of(&json::bytes(&(recipe, charts.collect::<Vec<_>>())))
    }
}
