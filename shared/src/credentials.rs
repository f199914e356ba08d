//! The usual keys of a Secret that gives access to a repository or a registry.

use k8s_openapi::api::core::v1::Secret;

use crate::{api::NameRef, kube::Kube, redact::Redactor};

#[derive(Clone, Default, PartialEq)]
pub struct Credentials {
    /// A username, which may be empty, and a password or token.
    pub login: Option<(String, String)>,
    pub ca: Option<String>,
    pub docker_config: Option<String>,
    pub ssh_key: Option<String>,
    pub known_hosts: Option<String>,
}

impl From<Secret> for Credentials {
    fn from(secret: Secret) -> Self {
        let data = secret.data.unwrap_or_default();
        let text = |key: &str| data.get(key).map(|bytes| encoding_rs::UTF_8.decode(&bytes.0).0.replace("\r\n", "\n"));
        // A value that was made with `echo` ends in a line end, and a pasted key lacks the one that ssh insists on.
        let word = |key| text(key).map(|text| text.trim_end_matches('\n').to_owned());
        let file = |key| word(key).map(|text| text + "\n");
        Self {
            login: word("password").map(|password| (word("username").unwrap_or_default(), password)),
            ca: file("ca.crt"),
            docker_config: file(".dockerconfigjson"),
            ssh_key: file("ssh-privatekey"),
            known_hosts: file("known_hosts"),
        }
    }
}

impl Credentials {
    /// None at all, if no Secret is named.
    pub async fn load(kube: &Kube, workspace: &str, secret: Option<&NameRef>) -> Result<Self, String> {
        let Some(NameRef { name }) = secret else { return Ok(Self::default()) };
        let found = kube.get::<Secret>(workspace, name).await;
        let found = found.map_err(|error| format!("cannot read Secret {name}: {error}"))?;
        Ok(found.ok_or_else(|| format!("there is no Secret {name}"))?.into())
    }

    /// Teaches a redactor what no error may quote.
    pub fn hide_in(&self, redactor: &mut Redactor) {
        if let Some((username, password)) = &self.login {
            redactor.learn(password.as_bytes());
            redactor.learn(format!("{username}:{password}").as_bytes());
        }
        self.ssh_key.iter().for_each(|key| redactor.learn(key.as_bytes()));
    }
}
