//! The setting of the tests of what people see: three clusters, each with something else to show.

use std::{ops::Deref, sync::LazyLock};

use fairlead_e2e::{Workspace, output};
use serde_json::json;

use crate::{scene::*, several::*};

/// A drifted value that a page or a terminal would take for its own.
pub const HOSTILE: &str = "<img src=x onerror=alert(1)>\u{202e}";

pub struct Shop(pub Several<'static>);

impl Deref for Shop {
    type Target = Several<'static>;

    fn deref(&self) -> &Several<'static> {
        &self.0
    }
}

impl Shop {
    /// `app` is halted at its canary, `config` has drifted alike on two clusters, and `base` is Ready.
    pub async fn new(name: &str) -> Self {
        let fleet = Several::new(name, &["canary1", "prod1", "prod2"]).await;
        let rollout = json!({"stages": [{"name": "canary", "clusterSelector": env("canary")}, {"name": "prod"}]});
        fleet.order("base", json!([config_map("base", "1")]), json!({})).await;
        fleet.order("config", json!([config_map("limits", "low")]), json!({"policy": {"mode": "ReportDrift"}})).await;
        fleet.order("app", json!([config_map("app", "1")]), json!({"rollout": rollout})).await;
        for bundle in ["app", "base", "config"] {
            fleet.shows("bundles", bundle, "/status/ready", "3/3").await;
        }
        fleet.order("app", json!([config_map("app", "2"), job("migrate", "crash")]), json!({"rollout": rollout})).await;
        for cluster in ["prod1", "prod2"] {
            let limits = fleet.at(cluster, "/api/v1", "configmaps/limits");
            fleet.member.merge_patch(&limits, "a-person", json!({"data": {"key": HOSTILE}})).await;
        }
        fleet.state_is("Halted").await;
        fleet.shows("bundles", "config", "/status/clusters/drifted", 2).await;
        Self(fleet)
    }
}

/// How a command has ended.
pub struct Ended {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Runs hubctl with the words of this line.
pub async fn run(workspace: &Workspace<'_>, line: &str) -> Ended {
    let ended = output(workspace.command(&Vec::from_iter(line.split_whitespace())), "").await;
    let [stdout, stderr] = [ended.stdout, ended.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ended { code: ended.status.code().expect("no signal has ended it"), stdout, stderr }
}

/// What each of these commands prints on a terminal of 80 columns, and how it ends.
pub async fn transcript(workspace: &Workspace<'_>, commands: &[&str]) -> String {
    static VARYING: LazyLock<[(regex::Regex, &str); 4]> = LazyLock::new(|| {
        let all = [
            (r"\d+s ago", "Ns ago"),
            (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "2000-01-01T00:00:00Z"),
            (r"127\.0\.0\.1:\d+", "127.0.0.1:20000"),
            (r"--id \w+", "--id ID"),
        ];
        all.map(|(pattern, stable)| (regex::Regex::new(pattern).unwrap(), stable))
    });
    let mut all = String::new();
    for line in commands {
        let ended = output(workspace.command(&Vec::from_iter(line.split(' ').chain(["COLUMNS=80"]))), "").await;
        let [stdout, stderr] = [ended.stdout, ended.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(
            line.contains("-o ") || line.starts_with("import") || stdout.lines().all(|line| line.chars().count() <= 80),
            "{stdout}"
        );
        let code = ended.status.code().filter(|code| *code != 0).map(|code| format!("[exit {code}]\n"));
        all += &format!("$ hubctl {line}\n{stdout}{stderr}{}\n", code.unwrap_or_default());
    }
    VARYING.iter().fold(all, |all, (pattern, stable)| pattern.replace_all(&all, *stable).into())
}
