//! A control plane's certificate authority, and the administrators that it vouches for.
//!
//! A client certificate can name any user without the API server being told, so users are made on demand.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::Kubeconfig;
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use serde_json::json;

pub(super) const CA_CERT: &str = "ca.crt";
pub(super) const SERVING_CERT: &str = "serving.crt";
pub(super) const SERVING_KEY: &str = "serving.key";
pub(super) const TOKEN_PUBLIC_KEY: &str = "token.pub";
pub(super) const TOKEN_SIGNING_KEY: &str = "token.key";

pub(super) struct Authority {
    ca: CertifiedIssuer<'static, KeyPair>,
    server: String,
    dir: PathBuf,
    kubeconfigs: Mutex<HashMap<String, PathBuf>>,
}

impl Authority {
    /// Writes to `dir` the keys and certificates that the API server at the URL `server` needs.
    pub(super) fn create(dir: &Path, server: String) -> Self {
        let mut params = subject("fairlead-testbed");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let ca = CertifiedIssuer::self_signed(params, new_key()).expect("sign the CA's certificate");
        let authority = Self { ca, server, dir: dir.to_owned(), kubeconfigs: Mutex::default() };

        let params =
            CertificateParams::new(["127.0.0.1", "localhost", "10.96.0.1"].map(String::from)).expect("valid names");
        let (cert, key) = authority.issue(params, ExtendedKeyUsagePurpose::ServerAuth);
        let token_key = new_key();
        authority.write(CA_CERT, &authority.ca.pem());
        authority.write(SERVING_CERT, &cert);
        authority.write(SERVING_KEY, &key);
        authority.write(TOKEN_PUBLIC_KEY, &token_key.public_key_pem());
        authority.write(TOKEN_SIGNING_KEY, &token_key.serialize_pem());
        authority
    }

    /// The path of a self-contained kubeconfig for `user`, who is in the group `system:masters` unless it is a service account.
    pub(super) fn kubeconfig(&self, user: &str) -> PathBuf {
        let mut kubeconfigs = self.kubeconfigs.lock();
        let file = format!("{}.kubeconfig", kubeconfigs.len());
        kubeconfigs.entry(user.to_owned()).or_insert_with(|| self.write(&file, &self.new_kubeconfig(user))).clone()
    }

    /// Built by hand, because kube's own loader would apply the developer's proxy settings.
    pub(super) fn client(&self, user: &str) -> kube::Client {
        let mut kubeconfig = Kubeconfig::read_from(self.kubeconfig(user)).expect("read our own kubeconfig");
        let mut config = kube::Config::new(self.server.parse().expect("a valid URL"));
        config.root_cert = Some(vec![self.ca.der().to_vec()]);
        config.auth_info = kubeconfig.auth_infos.remove(0).auth_info.expect("the kubeconfig has a user");
        config.try_into().expect("build a Kubernetes client")
    }

    fn new_kubeconfig(&self, user: &str) -> String {
        let mut params = subject(user);
        if !user.starts_with("system:serviceaccount:") {
            params.distinguished_name.push(DnType::OrganizationName, "system:masters");
        }
        let (cert, key) = self.issue(params, ExtendedKeyUsagePurpose::ClientAuth);
        let [ca, cert, key] = [self.ca.pem(), cert, key].map(|pem| BASE64_STANDARD.encode(pem));
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "testbed", "cluster": {"server": self.server, "certificate-authority-data": ca}}],
            "users": [{"name": user, "user": {"client-certificate-data": cert, "client-key-data": key}}],
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": user}}],
            "current-context": "testbed",
        });
        format!("{kubeconfig:#}")
    }

    /// A certificate and its key, in PEM.
    fn issue(&self, mut params: CertificateParams, usage: ExtendedKeyUsagePurpose) -> (String, String) {
        params.extended_key_usages = vec![usage];
        let key = new_key();
        (params.signed_by(&key, &self.ca).expect("sign a certificate").pem(), key.serialize_pem())
    }

    fn write(&self, file: &str, text: &str) -> PathBuf {
        let path = self.dir.join(file);
        fs::write(&path, text).unwrap_or_else(|error| panic!("write {}: {error}", path.display()));
        path
    }
}

fn subject(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

fn new_key() -> KeyPair {
    KeyPair::generate().expect("generate a key")
}
