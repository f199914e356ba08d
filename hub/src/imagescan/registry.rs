//! The two requests of the OCI distribution API that a scan makes: the list of tags, and a tag's digest.

use std::{collections::HashMap, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use fairlead_shared::{
    content::Digest,
    credentials::Credentials,
    json::{self, text},
    text::{causes, cut},
};
use jiff::{Timestamp, fmt::rfc2822};
use reqwest::{Certificate, Client, Method, RequestBuilder, Response, StatusCode, Url, header};
use serde_json::Value;

const DOCKER_HUB: &str = "registry-1.docker.io";
const REQUEST_TIME: Duration = Duration::from_secs(30);
const LARGEST_ANSWER: usize = 32 << 20;
const MOST_TAGS: usize = 1_000_000;
const PAGE: usize = 1000;
const MOST_PAGES: usize = 10_000;
/// A longer Retry-After ends the scan, and the next waits for it.
const PATIENCE: Duration = Duration::from_secs(10);
const THROTTLED_TRIES: usize = 5;
/// With the lists, so that the digest is that of the image for every platform.
const MANIFESTS: &str = "application/vnd.oci.image.index.v1+json, application/vnd.docker.distribution.manifest.list.v2+json, \
                         application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json";

pub struct Failure {
    pub message: String,
    /// How long the registry has asked to be left alone.
    pub retry_after: Option<Duration>,
}

impl<T: Into<String>> From<T> for Failure {
    fn from(message: T) -> Self {
        Self { message: message.into(), retry_after: None }
    }
}

pub struct Registry {
    client: Client,
    /// Of the image, ending in a slash.
    base: Url,
    repository: String,
    pub login: Option<(String, String)>,
    authorization: Option<Authorization>,
}

enum Authorization {
    Basic,
    Bearer(String),
}

/// A host and a repository, by Docker's rules.
fn split(image: &str) -> (&str, String) {
    let named = image.split_once('/').filter(|(first, _)| first.contains(['.', ':']) || *first == "localhost");
    match named.map_or((DOCKER_HUB, image), |(host, repository)| (canonical(host), repository)) {
        (DOCKER_HUB, repository) if !repository.contains('/') => (DOCKER_HUB, format!("library/{repository}")),
        (host, repository) => (host, repository.into()),
    }
}

fn canonical(host: &str) -> &str {
    if ["docker.io", "index.docker.io"].contains(&host) { DOCKER_HUB } else { host }
}

/// The login for an image in a `.dockerconfigjson`, whose keys are hosts, URLs, or hosts with the start of a repository.
fn docker_login(config: &str, host: &str, repository: &str) -> Result<Option<(String, String)>, Failure> {
    let config: Value = json::parse(config.as_bytes()).map_err(|_| "spec.secretRef: .dockerconfigjson is not JSON")?;
    let fit = |key: &str| {
        let key = key.split_once("://").map_or(key, |(_, rest)| rest).trim_end_matches('/');
        let (its_host, path) = key.split_once('/').unwrap_or((key, ""));
        let path = if ["v1", "v2"].contains(&path) { "" } else { path };
        (canonical(its_host) == host && fairlead_render::tree::below(path, repository).is_some()).then_some(path.len())
    };
    let entries = config["auths"].as_object().into_iter().flatten();
    let Some((_, entry)) = entries.filter_map(|(key, entry)| Some((fit(key)?, entry))).max_by_key(|(fit, _)| *fit)
    else {
        return Ok(None);
    };
    let joined = BASE64_STANDARD.decode(text(&entry["auth"])).ok().and_then(|it| String::from_utf8(it).ok());
    let joined = joined.as_deref().and_then(|joined| joined.split_once(':'));
    let (username, password) = joined.unwrap_or((text(&entry["username"]), text(&entry["password"])));
    // Docker leaves an empty entry for a login that it keeps in a credential store.
    Ok((!username.is_empty() || !password.is_empty()).then(|| (username.into(), password.into())))
}

impl Registry {
    pub fn new(image: &str, is_plain: bool, credentials: &Credentials) -> Result<Self, Failure> {
        let (host, repository) = split(image);
        let base = format!("{}://{host}/v2/{repository}/", if is_plain { "http" } else { "https" });
        let base = base.parse().map_err(|error| format!("spec.image: {error}"))?;
        let authorities = Certificate::from_pem_bundle(credentials.ca.as_deref().unwrap_or_default().as_bytes());
        let authorities = authorities.map_err(|_| "spec.secretRef: ca.crt is not PEM")?;
        let client = Client::builder().user_agent("fairlead-hub").timeout(REQUEST_TIME).https_only(!is_plain);
        let client = client.tls_certs_merge(authorities).build().map_err(|error| causes(&error))?;
        let own = credentials.docker_config.as_ref().map(|config| docker_login(config, host, &repository));
        let login = own.transpose()?.flatten().or(credentials.login.clone());
        Ok(Self { client, base, repository, login, authorization: None })
    }

    /// From every page.
    pub async fn tags(&mut self) -> Result<Vec<String>, Failure> {
        #[derive(serde::Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }
        let first = self.at(&format!("tags/list?n={PAGE}"))?;
        let (mut tags, mut url) = (Vec::<String>::new(), first.clone());
        for _ in 0..MOST_PAGES {
            let answer = self.ask(Method::GET, &url).await?;
            let next = next_link(&answer).map(|next| url.join(next));
            let page: Page =
                json::parse(&body(answer).await?).map_err(|_| "the registry's answer is not a list of tags")?;
            let page = page.tags.unwrap_or_default();
            // A registry need not send a link. One that ignores `last` sends the same page again.
            let last = page.last().filter(|last| page.len() == PAGE && tags.last() != Some(last));
            let after = |last: &String| Url::parse_with_params(first.as_str(), [("last", last)]);
            let next = next.or(last.map(after));
            tags.extend(page);
            match next {
                None => return Ok(tags),
                Some(_) if tags.len() > MOST_TAGS => break,
                // The login must go nowhere else.
                Some(Ok(next)) if next.origin() == self.base.origin() => url = next,
                Some(_) => return Err("the registry's next page of tags is on another host".into()),
            }
        }
        Err(format!("the list of tags goes on beyond {MOST_TAGS} tags or {MOST_PAGES} pages").into())
    }

    /// By HEAD where that is enough, since registries count a GET as a pull.
    pub async fn digest(&mut self, tag: &str) -> Result<String, Failure> {
        let url = self.at(&format!("manifests/{tag}"))?;
        let answer = self.ask(Method::HEAD, &url).await?;
        match answer.headers().get("docker-content-digest").and_then(|digest| digest.to_str().ok()) {
            Some(digest) => Ok(digest.into()),
            None => Ok(Digest::of(&body(self.ask(Method::GET, &url).await?).await?).into()),
        }
    }

    fn at(&self, path: &str) -> Result<Url, Failure> {
        Ok(self.base.join(path).map_err(|error| error.to_string())?)
    }

    async fn ask(&mut self, method: Method, url: &Url) -> Result<Response, Failure> {
        let mut answer = self.send(&method, url).await?;
        // A token may also run out between two pages.
        if answer.status() == StatusCode::UNAUTHORIZED {
            self.authorization = Some(self.log_in(&answer).await?);
            answer = self.send(&method, url).await?;
        }
        succeeded(answer).await
    }

    async fn send(&self, method: &Method, url: &Url) -> Result<Response, Failure> {
        patiently(|| {
            let request = self.client.request(method.clone(), url.clone());
            let request =
                if url.path().contains("/manifests/") { request.header(header::ACCEPT, MANIFESTS) } else { request };
            match &self.authorization {
                Some(Authorization::Bearer(token)) => request.bearer_auth(token),
                Some(Authorization::Basic) => self.with_login(request),
                None => request,
            }
        })
        .await
    }

    fn with_login(&self, request: RequestBuilder) -> RequestBuilder {
        self.login.iter().fold(request, |request, (username, password)| request.basic_auth(username, Some(password)))
    }

    async fn log_in(&self, refusal: &Response) -> Result<Authorization, Failure> {
        let Some(mut bearer) = bearer_challenge(refusal) else {
            return self
                .login
                .as_ref()
                .map(|_| Authorization::Basic)
                .ok_or("the registry wants a login: give a `secretRef` with one for this host".into());
        };
        let realm = bearer.remove("realm").ok_or("the registry does not say where to log in")?;
        let query =
            [("service", bearer.remove("service")), ("scope", Some(format!("repository:{}:pull", self.repository)))];
        let answer = patiently(|| self.with_login(self.client.get(&realm).query(&query))).await?;
        let answer: Value = json::parse(&body(succeeded(answer).await?).await?).unwrap_or_default();
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        Ok(Authorization::Bearer(token.ok_or("the registry's login gave no token")?.into()))
    }
}

fn next_link(answer: &Response) -> Option<&str> {
    let headers = answer.headers().get_all(header::LINK).iter().filter_map(|link| link.to_str().ok());
    let mut links = headers.flat_map(|links| links.split('<')).filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.replace(['"', ' '], "").contains("rel=next")).map(|(next, _)| next)
}

/// Its parameters, by their names in lower case.
fn bearer_challenge(refusal: &Response) -> Option<HashMap<String, String>> {
    let headers = refusal.headers().get_all(header::WWW_AUTHENTICATE).iter().filter_map(|it| it.to_str().ok());
    let mut challenges = headers.filter_map(|header| http_auth::parse_challenges(header).ok()).flatten();
    let bearer = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
    Some(bearer.params.iter().map(|(name, value)| (name.to_ascii_lowercase(), value.to_unescaped())).collect())
}

async fn patiently(request: impl Fn() -> RequestBuilder) -> Result<Response, Failure> {
    let mut tries = 0;
    loop {
        let answer = request().send().await.map_err(|error| causes(&error.without_url()))?;
        if answer.status() != StatusCode::TOO_MANY_REQUESTS {
            return Ok(answer);
        }
        let written = answer.headers().get(header::RETRY_AFTER).and_then(|after| after.to_str().ok());
        let until = |date| {
            Some(Timestamp::now().duration_until(rfc2822::parse(date).ok()?.timestamp()).try_into().unwrap_or_default())
        };
        let wait = written.and_then(|after| {
            after.parse().ok().map(|it: u32| Duration::from_secs(it.into())).or_else(|| until(after))
        });
        tries += 1;
        match wait {
            Some(wait) if wait <= PATIENCE && tries < THROTTLED_TRIES => tokio::time::sleep(wait).await,
            _ => {
                return Err(Failure {
                    message: "the registry limits our rate (429)".into(),
                    retry_after: Some(wait.unwrap_or(Duration::from_secs(60))),
                });
            }
        }
    }
}

async fn succeeded(answer: Response) -> Result<Response, Failure> {
    let status = answer.status();
    if status.is_success() {
        return Ok(answer);
    }
    let said: Value = json::parse(&body(answer).await?).unwrap_or_default();
    let message = format!("the registry answered {status} {}", cut(text(&said["errors"][0]["message"]).into(), 200));
    Err(message.trim_end().into())
}

async fn body(mut answer: Response) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    while let Some(chunk) = answer.chunk().await.map_err(|error| causes(&error.without_url()))? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > LARGEST_ANSWER {
            return Err(format!("the registry's answer is larger than {} MiB", LARGEST_ANSWER >> 20).into());
        }
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_images_name_means_what_it_means_to_docker() {
        for image in ["nginx", "docker.io/nginx", "index.docker.io/library/nginx"] {
            assert_eq!(split(image), (DOCKER_HUB, "library/nginx".into()));
        }
        assert_eq!(split("acme/shop"), (DOCKER_HUB, "acme/shop".into()));
        assert_eq!(split("localhost:5000/a/b"), ("localhost:5000", "a/b".into()));
    }

    #[test]
    fn a_docker_login_goes_only_to_its_own_host_and_the_closest_path_wins() {
        let config = r#"{"auths": {"https://index.docker.io/v1/": {"auth": "YTpiOmM="}, "r.test": {"username": "host"}, "r.test/team": {"username": "team"}}}"#;
        let user = |host, repository| docker_login(config, host, repository).ok().unwrap().map(|(user, _)| user);
        assert_eq!(docker_login(config, DOCKER_HUB, "a/b").ok(), Some(Some(("a".into(), "b:c".into()))));
        assert_eq!(
            [user("r.test", "team/a"), user("r.test", "teams/a"), user("r.test:444", "a")],
            [Some("team".into()), Some("host".into()), None]
        );
    }

    #[test]
    fn an_empty_docker_entry_is_no_login() {
        for entry in ["{}", r#"{"auth": ""}"#, r#"{"auth": "Og=="}"#] {
            let config = format!(r#"{{"auths": {{"r.test": {entry}}}}}"#);
            assert_eq!(docker_login(&config, "r.test", "a").ok(), Some(None), "{entry}");
        }
    }
}
