//! Seeded runs of revisions, removals and crashes against the real agent.

use std::{collections::BTreeMap, time::Duration};

use fairlead_e2e::{
    chaos::{Dice, Totals},
    eventually,
};
use fairlead_shared::json::{items, text};
use serde_json::{Value, json};

use crate::scene::*;

const BUNDLES: [&str; 3] = ["one", "two", "three"];
const OBJECTS: usize = 8;
const ROUNDS: usize = 10;

/// The objects that each Bundle has.
type Wanted = BTreeMap<&'static str, Vec<String>>;

async fn uids(scene: &Scene<'_>) -> BTreeMap<String, Value> {
    let maps = scene.live("configmaps/?labelSelector=fairlead.dev%2Fmanaged").await;
    items(&maps["items"])
        .iter()
        .map(|map| (text(&map["metadata"]["name"]).into(), map["metadata"]["uid"].clone()))
        .collect()
}

/// Changes or removes one Bundle, and may then kill the agent, at a moment when it is likely to be busy.
async fn step(scene: &Scene<'_>, dice: &mut Dice, wanted: &mut Wanted) {
    let bundle = BUNDLES[dice.roll(BUNDLES.len())];
    if dice.roll(4) == 0 && wanted.remove(bundle).is_some() {
        scene.hub.plane.delete(&scene.path("bundles", bundle)).await;
        eventually("the Bundle goes", || async { scene.get("bundles", bundle).await.is_none() }).await;
    } else {
        let mut names: Vec<_> =
            (0..OBJECTS).filter(|_| dice.roll(2) == 0).map(|index| format!("shared-{index}")).collect();
        let mut maps: Vec<_> = names.iter().map(|name| config_map(name, "1")).collect();
        for index in (0..OBJECTS).filter(|_| dice.roll(2) == 0).chain([OBJECTS]).collect::<Vec<_>>() {
            names.push(format!("{bundle}-{index}"));
            maps.push(config_map(&format!("{bundle}-{index}"), &dice.roll(3).to_string()));
        }
        let (first, second) = maps.split_at(dice.roll(maps.len()));
        let component = |name: &str, maps: &[Value]| json!({"name": name, "allowEmpty": true, "resources": maps});
        scene.order(bundle, json!({"components": [component("first", first), component("second", second)]})).await;
        wanted.insert(bundle, names);
    }
    tokio::time::sleep(Duration::from_millis(dice.roll(120) as u64)).await;
    if dice.roll(2) == 0 {
        scene.agent.process.kill();
        scene.agent.process.start();
        scene
            .agent
            .process
            .wait_until_ready(|| async {
                scene.agent.admin("/metrics").await.is_some_and(|it| it.contains("connected 1"))
            })
            .await;
    }
}

async fn run(seed: u64) {
    let scene = Scene::new(&format!("chaos-{seed}")).await;
    let (mut dice, mut wanted) = (Dice::new(seed), Wanted::new());
    for round in 0..ROUNDS {
        // What one Bundle wants from the start of a round to its end must be the same object at both.
        let (before, mut throughout) = (uids(&scene).await, wanted.clone());
        for _ in 0..=dice.roll(4) {
            step(&scene, &mut dice, &mut wanted).await;
            throughout.iter_mut().for_each(|(bundle, names)| {
                names.retain(|name| wanted.get(bundle).is_some_and(|now| now.contains(name)))
            });
        }
        for bundle in BUNDLES {
            match wanted.contains_key(bundle) {
                true => drop(scene.reaches(bundle, EDGE, "Ready").await),
                false => eventually("its Work goes", || async { scene.work(bundle, EDGE).await.is_none() }).await,
            }
        }
        let after = uids(&scene).await;
        let all: std::collections::BTreeSet<_> = wanted.values().flatten().collect();
        assert_eq!(after.keys().collect::<Vec<_>>(), Vec::from_iter(all), "round {round}: exactly what is wanted");
        for name in throughout.values().flatten() {
            assert_eq!(before[name], after[name], "round {round}: {name} was wanted all along");
        }
    }
}

#[tokio::test]
async fn no_sequence_of_revisions_removals_and_crashes_deletes_a_wanted_object_or_leaks_an_unwanted_one() {
    futures::future::join_all((1..=3).map(run)).await;
}

#[tokio::test]
async fn wanted_objects_survive_and_the_fleet_converges_while_every_part_fails() {
    let outcome = fairlead_e2e::chaos::run(2, 20).await;
    assert_eq!(outcome.faults.len(), fairlead_e2e::chaos::KINDS_OF_FAULT, "{:?}", outcome.faults);
    let Totals { objects, ready_works, rolled_out_bundles, .. } = outcome.totals;
    assert!(objects > 20 && ready_works > 10 && rolled_out_bundles > 5, "{:?}", outcome.totals);
}
