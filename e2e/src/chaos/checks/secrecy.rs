//! Nothing secret shows: no password is in any stored object but a Secret, in a log, or in what `hubctl` prints.

use futures::future::join_all;

use super::findings::Findings;
use crate::{
    chaos::{chart, world::World},
    control_plane::Change,
    eventually,
};

const COMMANDS: [&[&str]; 7] = [
    &["status"],
    &["status", chart::BUNDLE, "--cluster", "east"],
    &["status", chart::BUNDLE, "-o", "json"],
    &["drift", "--all"],
    &["plan", chart::BUNDLE],
    &["get", "works", "-o", "yaml"],
    &["get", "bundles", "-o", "yaml"],
];

pub struct Secrecy {
    telltales: Vec<String>,
    pub texts: usize,
}

impl Secrecy {
    pub fn new() -> Self {
        Self { telltales: chart::telltales(), texts: 0 }
    }

    /// This covers every status and every Event.
    pub fn search_stored(&mut self, cluster: &str, change: &Change, findings: &mut Findings) {
        if let Some(object) = &change.object
            && !change.key.starts_with("secrets/")
        {
            self.search(&format!("{} on {cluster}", change.key), object, findings);
        }
    }

    pub async fn search_output(&mut self, world: &World<'_>, findings: &mut Findings) {
        for program in world.programs() {
            self.search("the log of a hub or an agent", &program.log(), findings);
        }
        let run = |arguments| eventually("hubctl succeeds", move || world.workspace.hubctl_both(arguments));
        for (arguments, (stdout, stderr)) in COMMANDS.iter().zip(join_all(COMMANDS.map(run)).await) {
            self.search(&format!("the output of hubctl {}", arguments.join(" ")), &(stdout + &stderr), findings);
        }
    }

    fn search(&mut self, place: &str, text: &str, findings: &mut Findings) {
        self.texts += 1;
        for telltale in &self.telltales {
            if let Some(start) = text.find(telltale) {
                let excerpt = &text[text.floor_char_boundary(start.saturating_sub(60))..start + telltale.len()];
                findings.add(format!("a password is in {place}: {excerpt:?}"));
            }
        }
    }
}
