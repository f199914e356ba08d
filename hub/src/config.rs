//! The ConfigMap `fairlead-config`: what can be changed while the hub runs.
//!
//! One that has a fault is refused whole. A copy of the last good one is stored, so that it stays across a restart too.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use fairlead_shared::{
    api::{CONFIG_MAP, CONFIG_REFUSED, HealthRule, Period},
    json,
    kube::{ApiError, Kube, labelled},
    limits,
    retry::patiently,
    rule::Rule,
    text::cut,
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::json;
use tokio::sync::watch;
use tracing::Level;

const LAST_GOOD: &str = "fairlead-config-in-force";
const KEYS: &str = "logLevel, gitInterval, imageScanInterval, workers, renders, renderTimeout, joinsPerSecond, \
                    agentMessagesPerSecond, caBundle and health";

type Data = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub log_level: Option<Level>,
    pub git_interval: Duration,
    pub image_scan_interval: Duration,
    pub workers: usize,
    pub renders: usize,
    pub render_timeout: Duration,
    pub joins_per_second: u32,
    pub agent_messages_per_second: u32,
    pub ca_bundle: Option<String>,
    /// For all Bundles, as the JSON that goes with each order. Empty if there are none.
    pub health_rules: Bytes,
    /// The stored ConfigMap has a fault, and this is the last that had none.
    pub is_stale: bool,
}

impl Config {
    pub fn defaults(workers: usize) -> Self {
        Self {
            log_level: None,
            git_interval: Duration::from_secs(60),
            image_scan_interval: Duration::from_secs(300),
            workers,
            // Some of a render's time goes to waiting for a repository or an agent.
            renders: std::thread::available_parallelism().map_or(1, usize::from) + 2,
            render_timeout: limits::RENDER_TIME,
            joins_per_second: 100,
            agent_messages_per_second: 200,
            ca_bundle: None,
            health_rules: Bytes::new(),
            is_stale: false,
        }
    }

    fn with(&self, data: &Data) -> Result<Self, String> {
        let mut config = self.clone();
        for (key, value) in data {
            let value = value.trim_start_matches('\u{feff}').trim();
            let set = config.set(key, value);
            set.map_err(|cause| cut(format!("ConfigMap {CONFIG_MAP}: data.{key}: {cause}"), 512))?;
        }
        Ok(config)
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let number = |most: u32| {
            let number = value.parse().ok().filter(|number| (1..=most).contains(number));
            number.ok_or_else(|| format!("{value:?} is not a whole number from 1 to {most}"))
        };
        let period = || {
            let Period(length) = value.parse()?;
            if length < Duration::from_secs(1) { Err("it must be at least 1s".to_owned()) } else { Ok(length) }
        };
        match key {
            "logLevel" => self.log_level = Some(value.parse().map_err(|_| "give error, warn, info, debug or trace")?),
            "gitInterval" => self.git_interval = period()?,
            "imageScanInterval" => self.image_scan_interval = period()?,
            "workers" => self.workers = number(1024)? as usize,
            "renders" => self.renders = number(256)? as usize,
            "renderTimeout" => self.render_timeout = period()?,
            "joinsPerSecond" => self.joins_per_second = number(1_000_000)?,
            "agentMessagesPerSecond" => self.agent_messages_per_second = number(1_000_000)?,
            "caBundle" => {
                let mut roots = rustls::RootCertStore::empty();
                let mut certificates = CertificateDer::pem_slice_iter(value.as_bytes());
                if !certificates.all(|it| it.is_ok_and(|it| roots.add(it).is_ok())) || roots.is_empty() {
                    return Err("this is not a list of certificates in PEM".into());
                }
                self.ca_bundle = Some(value.replace("\r\n", "\n") + "\n");
            }
            "health" => self.health_rules = health_rules(value)?,
            _ => return Err(format!("there is no such setting, only {KEYS}")),
        }
        Ok(())
    }
}

/// From a YAML list like a Bundle's `health`.
fn health_rules(text: &str) -> Result<Bytes, String> {
    let read = fairlead_render::yaml::read("line", text.as_bytes()).map_err(|fault| fault.to_string())?;
    let rules: Vec<HealthRule> = read.unwrap_or_default();
    for (index, rule) in rules.iter().enumerate() {
        for (field, source) in [("ready", Some(&rule.ready)), ("failed", rule.failed.as_ref())] {
            if let Some(source) = source {
                Rule::compile(source).map_err(|cause| format!("[{index}].{field}: {cause}"))?;
            }
        }
    }
    Ok(if rules.is_empty() { Bytes::new() } else { json::bytes(&rules).into() })
}

/// Publishes the settings in force, first once they have been read and then at each change.
pub async fn follow(kube: &Kube, namespace: &str, latest: &watch::Sender<Arc<Config>>) {
    let (defaults, (sender, mut stored)) = (latest.borrow().clone(), watch::channel(None::<ConfigMap>));
    let keep = async {
        let mut judged = None;
        while stored.changed().await.is_ok() {
            let map = stored.borrow_and_update().clone().unwrap_or_default();
            // Replicas of two versions may judge one map differently, and must not keep correcting each other.
            if judged.replace((map.uid(), map.data.clone())) != Some((map.uid(), map.data.clone())) {
                let config =
                    patiently("take in its settings", async || take_in(kube, namespace, &defaults, &map).await);
                latest.send_replace(config.await.into());
            }
        }
    };
    tokio::join!(keep, kube.follow_one(namespace, CONFIG_MAP, &sender));
}

async fn take_in(kube: &Kube, namespace: &str, defaults: &Config, map: &ConfigMap) -> Result<Config, ApiError> {
    let data = map.data.clone().unwrap_or_default();
    let last_good = kube.get::<ConfigMap>(namespace, LAST_GOOD).await?.and_then(|it| it.data).unwrap_or_default();
    let read = defaults.with(&data);
    if read.is_ok() && data != last_good {
        kube.put(&ConfigMap { metadata: labelled(namespace, LAST_GOOD, []), data: Some(data), ..Default::default() })
            .await?;
    }
    if map.annotations().get(CONFIG_REFUSED) != read.as_ref().err() {
        let patch = json!({"metadata": {"annotations": {CONFIG_REFUSED: read.as_ref().err()}}});
        match kube.merge::<ConfigMap>(namespace, CONFIG_MAP, &patch).await {
            Err(error) if !error.is_not_found() => return Err(error),
            _ => {}
        }
    }
    Ok(read.unwrap_or_else(|error| {
        tracing::error!(error, "the last good settings stay");
        Config { is_stale: true, ..defaults.with(&last_good).unwrap_or_else(|_| defaults.clone()) }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(key: &str, value: &str) -> Result<Config, String> {
        Config::defaults(16).with(&[(key.into(), value.into())].into())
    }

    #[test]
    fn a_value_from_a_file_is_read_and_a_fault_names_its_key() {
        assert_eq!(read("workers", "\u{feff}8\r\n").unwrap().workers, 8);
        assert_eq!(read("logLevel", "DEBUG").unwrap().log_level, Some(Level::DEBUG));
        let bad = [
            ("workers", "0"),
            ("wrokers", "1"),
            ("gitInterval", "5"),
            ("renderTimeout", "0s"),
            ("caBundle", "x"),
            ("health", "[{kind: A, ready: '('}]"),
        ];
        for (key, value) in bad {
            assert!(read(key, value).unwrap_err().starts_with(&format!("ConfigMap fairlead-config: data.{key}: ")));
        }
    }
}
