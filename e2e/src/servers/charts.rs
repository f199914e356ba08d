//! A chart repository and a real OCI registry behind one HTTPS address, with a private CA and a login.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use axum::{extract::Request, response::IntoResponse};
use http::StatusCode;
use serde_json::Value;

use super::front::{BASIC, Front, Registry, challenge, has_login};
use crate::{command, output, scratch_dir, tool};

pub struct ChartServer {
    front: Front,
    registry: Arc<Registry>,
    files: PathBuf,
}

impl ChartServer {
    pub async fn start() -> Self {
        let (registry, files) = (Registry::start().await, scratch_dir("charts"));
        let shared = (registry.clone(), files.clone());
        let front = Front::serve(move |request: Request| {
            let ((registry, files), path) = (shared.clone(), request.uri().path().to_owned());
            async move {
                match () {
                    () if !has_login(&request) => challenge(BASIC),
                    () if path.starts_with("/v2/") => registry.forward(request).await,
                    () => {
                        fs::read(files.join(path.replace('/', ""))).map_err(|_| StatusCode::NOT_FOUND).into_response()
                    }
                }
            }
        });
        Self { front, registry, files }
    }

    pub fn repository(&self) -> String {
        format!("https://{}", self.front.port)
    }

    pub fn registry(&self) -> String {
        format!("oci://{}/charts", self.front.port)
    }

    pub fn credentials(&self) -> Value {
        self.front.credentials()
    }

    /// Puts a chart's directory into both the repository and the registry, as this version.
    pub async fn publish(&self, chart: &Path, name: &str, version: &str) {
        let (archive, registry) = (format!("{name}-{version}.tgz"), format!("oci://{}/charts", self.registry.port));
        let chart = chart.to_string_lossy();
        for arguments in [
            &["package", &chart, "--version", version][..],
            &["repo", "index", "."],
            &["push", &archive, &registry, "--plain-http"],
        ] {
            let mut helm = command(tool("helm"));
            helm.current_dir(&self.files).args(arguments);
            let ended = output(helm, "").await;
            assert!(ended.status.success(), "helm {arguments:?}: {}", String::from_utf8_lossy(&ended.stderr));
        }
    }
}
