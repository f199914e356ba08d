//! One chart with all that it needs, ready to be run through `helm template` as often as it takes.

use std::collections::BTreeSet;

use fairlead_shared::{
    content::{Origin, Platform, Source},
    json,
};
use serde_json::Value;

use super::{
    Member,
    chart::{self, Traits},
    relay::{self, Relayed},
    values::Values,
};
use crate::{
    Fault,
    manifest::Document,
    sandbox::{Deadline, Network, Sandbox},
    secrecy::{decoy::Replay, errors},
    tree, yaml,
};

pub struct Job<'a> {
    pub values: Values,
    pub(super) field: String,
    pub(super) release: String,
    pub(super) namespace: String,
    pub(super) files: Source,
    pub(super) traits: Traits,
    pub(super) is_upgrade: bool,
    pub(super) checks_schema: bool,
    pub(super) platform: Option<Platform>,
    /// Only if the chart looks things up.
    pub(super) member: Option<&'a dyn Member>,
    pub(super) deadline: Deadline,
}

impl Job<'_> {
    pub fn files(&self) -> &Source {
        &self.files
    }

    pub fn looks_up(&self) -> bool {
        self.member.is_some()
    }

    pub fn makes_secrets(&self) -> bool {
        self.traits.makes_secrets
    }

    /// The real render, and what it read on the member.
    pub fn run(&self) -> (Result<Vec<Document>, Fault>, Relayed) {
        let mut relayed = Relayed::default();
        let output = self.template(&self.values.real, self.member, self.checks_schema, &mut relayed);
        (self.documents(output), relayed)
    }

    /// A render that is only for comparing. Its values are not the real ones, so no schema applies to them.
    pub fn trial(&self, values: &Value, replay: &Replay) -> Result<Vec<Document>, Fault> {
        let member = self.looks_up().then_some(replay as &dyn Member);
        self.documents(self.template(values, member, false, &mut Relayed::default()))
    }

    fn template(
        &self,
        values: &Value,
        member: Option<&dyn Member>,
        checks_schema: bool,
        relayed: &mut Relayed,
    ) -> Result<Vec<u8>, String> {
        let sandbox = Sandbox::new(self.deadline)?;
        sandbox.unpack("chart", &self.files)?;
        sandbox.write("values.json", &json::bytes(values))?;
        let mut command = sandbox.command("helm", Network::Closed)?;
        command.args(["template", "--include-crds", "--values=values.json"]);
        command.arg(format!("--namespace={}", self.namespace));
        command.arg(if self.is_upgrade { "--is-upgrade" } else { "--take-ownership" });
        if !checks_schema {
            command.arg("--skip-schema-validation");
        }
        let operands = ["--", &self.release, "./chart"];

        let (Some(member), Some(platform)) = (member, &self.platform) else {
            if let Some(platform) = &self.platform {
                let names: BTreeSet<_> = platform.apis.iter().flat_map(chart::names).collect();
                command.arg(format!("--kube-version={}", platform.version));
                command.args(names.into_iter().map(|name| format!("--api-versions={name}")));
            }
            return sandbox.run(command.args(operands));
        };
        command.args(["--dry-run=server", "--disable-openapi-validation", "--qps=1000", "--burst-limit=1000"]);
        command.args(operands);
        let (output, answered) = relay::serve(member, platform, |kubeconfig| {
            sandbox.write("kubeconfig", kubeconfig).and_then(|()| sandbox.run(&mut command))
        })?;
        *relayed = answered;
        output
    }

    /// Helm's output as documents, each with the template that it came from.
    fn documents(&self, output: Result<Vec<u8>, String>) -> Result<Vec<Document>, Fault> {
        let output = output.map_err(|error| self.fault(error))?;
        let output = format!("\n{}", String::from_utf8_lossy(&output));
        let mut budget = yaml::Budget::default();
        let mut documents = Vec::new();
        for (index, part) in output.split("\n---\n# Source: ").enumerate() {
            let (file, text) =
                if index == 0 { (&*self.field, part) } else { part.split_once('\n').unwrap_or((part, "")) };
            let read = yaml::documents(file, format!("{text}\n").as_bytes(), &mut budget)?;
            documents.extend(read.into_iter().map(|document| Document { origin: Origin::at(file), ..document }));
        }
        Ok(documents)
    }

    fn fault(&self, error: String) -> Fault {
        // Helm may quote a values file and give no line. Our own reader does the opposite.
        if error.contains("cannot load values.yaml") {
            let mut files = self.files.files.iter().filter(|(file, _)| tree::name(file) == "values.yaml");
            if let Some(fault) = files.find_map(|(file, bytes)| yaml::read_map(file, bytes).err()) {
                return Fault::at(&self.field, fault);
            }
        }
        Fault::at(&self.field, errors::without_yaml(error))
    }
}
