//! Damaged input for each parser and decoder of our own. None may panic, and what one accepts must mean what it says.
//!
//! The inputs are valid samples with seeded edits. `make fuzz` tries many more of them, from any seed.

use std::{fs, path::Path};

use fairlead_e2e::{Caller, Workspace, scratch_dir, shared_hub};
use fairlead_proto::{AgentMessage, Answer, Member, Resend, agent_message::Body, hub_message};
use fairlead_render::{Inputs, Recipe, directory, yaml};
use fairlead_shared::{
    address::Address,
    api::{Period, Report, State},
    content::{Blob, Digest, Platform, Rendered, Source},
    facts::Facts,
    json::{self, bytes},
    template,
    token::Token,
};
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    strategy::ValueTree,
    test_runner::{RngSeed, TestRunner, contextualize_config},
};
use prost::Message;
use serde_json::{Value, json};

use crate::scene::{EDGE, config_map};

const SPLINTERS: &str = "${{|}}|${|{|}|[|]|(|)|\"|'|\\|: |- |? |\n|\n  |\r\n|\t| |#|&a |*a|<<: |!!binary |---\n|.|..|/|~|%|*|\
                         ,|-|+|=|<|^|v|x|0|-1|1e999|0x|99999999999999999999|null|é|\u{feff}|\u{2028}|\0|😀";

fn config() -> ProptestConfig {
    contextualize_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })
}

/// One of the samples, with a few runs of its bytes replaced.
fn damaged<S: Into<Vec<u8>>>(samples: impl IntoIterator<Item = S>) -> impl Strategy<Value = Vec<u8>> {
    let splinter = select(SPLINTERS.split('|').chain(["||", "|"]).collect::<Vec<_>>());
    let repeated =
        (splinter, prop_oneof![9 => Just(1), 1 => 2..400usize]).prop_map(|(it, n)| it.repeat(n).into_bytes());
    let edits = vec((any::<Index>(), 0..6usize, prop_oneof![3 => repeated, 1 => vec(any::<u8>(), 0..3)]), 1..4);
    (select(samples.into_iter().map(Into::into).collect::<Vec<_>>()), edits).prop_map(|(mut sample, edits)| {
        for (at, length, new) in edits {
            let start = at.index(sample.len() + 1);
            sample.splice(start..sample.len().min(start + length), new);
        }
        sample
    })
}

fn damaged_text<S: Into<Vec<u8>>>(samples: impl IntoIterator<Item = S>) -> impl Strategy<Value = String> {
    damaged(samples).prop_map(|bytes| String::from_utf8_lossy(&bytes).into())
}

/// The sample with a few of its values replaced, which gets past the parser to what reads them.
fn odd(sample: Value) -> impl Strategy<Value = Vec<u8>> {
    fn pointers(value: &Value) -> Vec<String> {
        let below = |step: String, it| pointers(it).into_iter().map(move |rest| format!("{step}{rest}"));
        let fields = value.as_object().into_iter().flatten().flat_map(|(key, it)| below(json::step(key), it));
        let entries = json::items(value).iter().enumerate().flat_map(|(index, it)| below(format!("/{index}"), it));
        fields.chain(entries).chain([String::new()]).collect()
    }
    let strange =
        json!([null, "", 0, -1, u32::MAX, i64::MAX, 0.5, true, [], {}, [null], [{}], "0%", "..", "/", "${{ 1 }}"]);
    let edit = select(pointers(&sample)).prop_flat_map({
        let sample = sample.clone();
        move |pointer| {
            let text = damaged_text([json::text(sample.pointer(&pointer).unwrap()).to_owned()]);
            (Just(pointer), prop_oneof![select(json::items(&strange).to_vec()), text.prop_map(Value::from)])
        }
    });
    vec(edit, 1..3).prop_map(move |edits| {
        let mut value = sample.clone();
        for (pointer, new) in edits {
            value.pointer_mut(&pointer).into_iter().for_each(|old| *old = new.clone());
        }
        bytes(&value)
    })
}

fn sample(name: &str) -> String {
    fs::read_to_string(fairlead_e2e::in_checkout(&format!("e2e/samples/configs/{name}"))).unwrap()
}

fn damaged_config(name: &str) -> impl Strategy<Value = Vec<u8>> + use<> {
    prop_oneof![1 => damaged([sample(name)]), 3 => odd(crate::scene::yaml(&sample(name)))]
}

/// As far as no other program is needed. True if it got that far.
fn is_rendered(name: &str, config: &[u8]) -> bool {
    static FOLDER: std::sync::LazyLock<std::path::PathBuf> = std::sync::LazyLock::new(|| scratch_dir("fuzz"));
    let folder = FOLDER.join(format!("{:?}", std::thread::current().id()));
    fs::create_dir_all(folder.join("overlays/small")).unwrap();
    let map = bytes(&config_map("a", "${{ cluster.name }}"));
    for (file, content) in [(name, config), ("a.yaml", &map), ("overlays/small/a.yaml", &map), ("values.yaml", b"a: 1")]
    {
        fs::write(folder.join(file), content).unwrap();
    }
    let rendered = |folder: &Path| {
        let directory = directory::read(folder, Some("app")).ok()?;
        fairlead_render::check(&directory.spec).ok()?;
        let facts = Facts { name: EDGE.into(), labels: [("env".into(), "prod".into())].into(), ..Facts::default() };
        Recipe::new(&directory.spec, &facts).ok()?;
        let mut plain = directory.spec;
        plain.components.retain(|component| component.helm.is_none());
        let recipe = Recipe::new(&plain, &facts).ok()?;
        fairlead_render::render(&Inputs { source: directory.source, ..Inputs::default() }, &recipe, None, None).ok()
    };
    rendered(&folder).inspect(|it| assert!(Rendered::decode(&it.encode()).is_ok())).is_some()
}

#[test]
fn the_samples_are_valid_before_they_are_damaged() {
    assert!(["fairlead.yaml", "fleet.yaml"].iter().all(|name| {
        std::thread::scope(|scope| scope.spawn(|| is_rendered(name, sample(name).as_bytes())).join().unwrap())
    }));
}

fn source() -> Source {
    Source { files: [("a.yaml".into(), sample("fairlead.yaml").into()), ("b/c".into(), "text".into())].into() }
}

const YAML: [&str; 3] = [
    "a: &a {b: [1, 0x1f, 0644, 1e3, yes, ~], 'c': \"\\u00e9\"}\nd:\n  <<: *a\n  e: |+\n    text\n  f: >-\n    more\n",
    "? 1\n: !!binary aGk=\ng:\n- - 2001-01-01\n  - !!str 5\n- h: 1_000\n",
    r#"{"a": [1.5e10, -0, "\ud83d\ude00"], "b": {"c": null}}"#,
];

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_token_that_is_accepted_survives_its_own_text(
        text in damaged_text([format!("fairlead1.{}.c2VjcmV0.team", "A".repeat(43))]),
    ) {
        if let Ok(token) = text.parse::<Token>() {
            let again: Token = token.reveal().parse().unwrap();
            prop_assert_eq!((again.hash(), again.pin, again.workspace), (token.hash(), token.pin, token.workspace));
        }
    }

    #[test]
    fn a_period_an_address_or_a_digest_that_is_accepted_survives_its_own_text(
        text in damaged_text(["1h30m", "90s", "hub.test:8443", "[::1]:1", &Digest::of(b"").to_string()]),
    ) {
        fn check<T: std::str::FromStr + ToString>(text: &str) {
            let written = text.parse::<T>().ok().map(|it| it.to_string());
            assert_eq!(written.as_ref().and_then(|it| it.parse::<T>().ok()).map(|it| it.to_string()), written);
        }
        [check::<Period>, check::<Address>, check::<Digest>].iter().for_each(|check| check(&text));
    }

    #[test]
    fn a_damaged_frame_gives_the_right_content_or_none(
        frame in damaged([None, Some(&Blob::new(sample("fairlead.yaml").into()))].map(|base| source().encode().pack(base))),
    ) {
        let (base, wanted) = (Blob::new(sample("fairlead.yaml").into()), source().encode());
        prop_assert!(Blob::unpack(&frame, Some(&base), wanted.digest()).ok().is_none_or(|it| it.bytes() == wanted.bytes()));
    }

    #[test]
    fn content_that_is_accepted_survives_being_stored_again(
        content in damaged([source().encode(), Platform::new("v1".into(), [].into()).encode()].map(|it| it.bytes().to_vec())),
    ) {
        let blob = Blob::new(content);
        prop_assert!(Source::decode(&blob).ok().is_none_or(|it| Source::decode(&it.encode()).is_ok_and(|again| again == it)));
        prop_assert!(Platform::decode(&blob).ok().is_none_or(|it| Platform::decode(&it.encode()).is_ok_and(|again| again == it)));
    }

    #[test]
    fn yaml_that_is_accepted_is_written_so_that_it_reads_the_same(file in damaged(YAML)) {
        if let Ok(Some(value)) = yaml::read::<Value>("a.yaml", &file) {
            prop_assert_eq!(yaml::read::<Value>("a.yaml", yaml::write(&value).as_bytes()).unwrap(), Some(value));
        }
    }

    #[test]
    fn a_template_changes_only_a_string_that_has_one(
        text in damaged_text([
            "a-${{ cluster.name }}-${{ cluster.values.n + 1 }}",
            "${{ has(cluster.values.x) ? {'a': [1, 2u, 3.0]}['a'][0] : 9223372036854775807 % -1 * -cluster.values.n }}",
            "${{ cluster.name.matches('^e.*') && [1, 2].map(x, x / 1).exists(y, string(y).startsWith('1')) }}",
            "${{ string(timestamp('2027-01-01T00:00:00Z') + duration('1h')) + string(int('5') - size(b'x')) }}",
        ]),
    ) {
        let mut value = json!({"key": text, "other": 1});
        let expanded = template::expand(&mut value, &json!({"name": EDGE, "values": {"n": 3}}));
        prop_assert!(value["other"] == 1 && (template::is_used(&text) || expanded.is_ok() && value["key"] == text));
    }

    #[test]
    fn a_range_picks_the_same_tag_in_any_order(
        range in damaged_text(["^1.2", ">= 1.0.0-0, <2", "0.1 - v1.x || ~2.0"]),
        tags in vec(damaged_text(["1.2.3", "v1.10", "2.0.0-rc.1+b"]), 0..5),
    ) {
        if let Ok(range) = range.parse::<fairlead_hub::Range>() {
            let tags = tags.iter().map(String::as_str).chain(["1.2.0"]);
            prop_assert_eq!(range.highest(tags.clone()), range.highest(tags.rev()));
        }
    }

    #[test]
    fn markers_change_only_their_own_lines_and_only_once(
        file in damaged(["- image: &a 'r/web:1' # {\"$imagescan\": \"web\"}\nb: 1\ntag: 1.9 # {\"$imagescan\": \"web:tag\"}\r\n"]),
    ) {
        let image = fairlead_hub::Image::new("r/web", "1.10", &Digest::of(b"").to_string()).unwrap();
        let images = [("web".into(), image)].into();
        if let Ok((once, marks)) = fairlead_hub::rewrite(&file, &images) {
            let lines = |file: &[u8]| file.split(|byte| *byte == b'\n').map(Vec::from).collect::<Vec<_>>();
            let changed = lines(&file).into_iter().zip(lines(&once)).filter(|(old, new)| old != new).count();
            prop_assert_eq!(changed, marks.iter().filter(|(_, has_changed)| *has_changed).count());
            prop_assert_eq!(fairlead_hub::rewrite(&once, &images).unwrap().0, once);
        }
    }

    #[test]
    fn a_fairlead_yaml_is_refused_or_gives_content_that_an_agent_can_read(config in damaged_config("fairlead.yaml")) {
        is_rendered("fairlead.yaml", &config);
    }

    #[test]
    fn a_fleet_yaml_is_refused_or_gives_content_that_an_agent_can_read(config in damaged_config("fleet.yaml")) {
        is_rendered("fleet.yaml", &config);
    }
}

#[tokio::test]
async fn whatever_an_agent_has_said_its_next_true_report_is_stored() {
    let workspace = Workspace::new(shared_hub().await, "fuzzed").await;
    let caller = Caller::join(workspace.hub, &workspace.token(&[]).await, EDGE).await;
    workspace.put("app", json!({"targets": [{"clusterName": EDGE}], "resources": [config_map("a", "1")]})).await;
    let (sender, mut stream) = caller.open(caller.hello()).await.unwrap();
    let ordered_at = loop {
        if let Some(hub_message::Body::Order(order)) = stream.message().await.unwrap().unwrap().body {
            break order.ordered_at;
        }
    };
    tokio::spawn(async move { while let Ok(Some(_)) = stream.message().await {} });

    let report = move |status: Vec<u8>| {
        Body::Report(fairlead_proto::Report { bundle: "app".into(), ordered_at, status: status.into(), removed: false })
    };
    let (status, platform) =
        (crate::scene::yaml(&sample("report.yaml")), Platform::new("v1".into(), [].into()).encode());
    serde_json::from_value::<Report>(status.clone()).unwrap();
    let (platform_digest, platform) = (platform.digest().into(), platform.pack(None).into());
    let bodies = [
        report(bytes(&status)),
        Body::Member(Member { orphans: vec!["old".into()], platform, platform_digest, ..Member::default() }),
        Body::Resend(Resend { bundle: "app".into() }),
        Body::Answer(Answer { id: 1, more: true, outcome: None }),
    ];
    let wire = damaged(bodies.map(|body| AgentMessage::from(body).encode_to_vec()));
    let messages = prop_oneof![
        wire.prop_map(|wire| AgentMessage::decode(&wire[..]).unwrap_or_default()),
        odd(status).prop_map(move |status| report(status).into()),
    ];
    // The hub takes 200 a second.
    let mut runner = TestRunner::new(config());
    for _ in 0..runner.config().cases.min(10_000) {
        let message = messages.new_tree(&mut runner).unwrap().current();
        if !matches!(message.body, Some(Body::Hello(_))) {
            sender.send(message).await.expect("the stream lasts");
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    }
    sender.send(Body::Member(Member::default()).into()).await.unwrap();
    sender.send(report(bytes(&Report::new(State::Ready, "Ready", "the last word"))).into()).await.unwrap();
    workspace.until("app", EDGE, "the last report", |status| status["message"] == "the last word").await;
    workspace.shows("clusters", EDGE, "/status/ready", "1/1").await;
}
