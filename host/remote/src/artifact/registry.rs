//! The part of the OCI distribution protocol that moves one artifact.
//!
//! The crates for it read a manifest or a token of any length into memory, so it is spoken here.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::Deserialize;
use url::Url;

use super::Digest;
use super::address::{Reference, is_loopback};
use super::http::{Answer, Http, Unreachable};
use super::layout::MANIFEST;

/// For a manifest, a token or any other answer but a component. Registries take manifests of this size.
const MOST_BYTES: u64 = 4 << 20;
const DOCKER_HUB: &str = "docker.io";

pub struct Registry<'a> {
    http: Http,
    reference: &'a Reference,
    /// Of the repository, with a slash at its end.
    url: Url,
    authorization: Option<String>,
}

impl<'a> Registry<'a> {
    /// As with Docker, only a registry on loopback may speak plain HTTP.
    pub fn connect(reference: &'a Reference) -> Result<Self> {
        let Reference { registry, repository, .. } = reference;
        let server = if registry == DOCKER_HUB { "registry-1.docker.io" } else { registry };
        let url = |scheme: &str| Url::parse(&format!("{scheme}://{server}/v2/{repository}/"));
        let (http, secure) = (Http::new()?, url("https")?);
        let is_plain = is_loopback(&secure)
            && http.send(http.client.get(secure.join("/v2/")?)).is_err_and(|error| error.is::<Unreachable>());
        Ok(Self { http, reference, url: if is_plain { url("http")? } else { secure }, authorization: None })
    }

    /// That with this digest, or else that of the tag.
    pub fn manifest(&mut self, digest: Option<Digest>) -> Result<Vec<u8>> {
        let name = digest.map_or(self.reference.tag.clone(), String::from);
        let url = self.url.join(&format!("manifests/{name}"))?;
        let answer = self.request(Method::GET, url, |request| request.header(ACCEPT, MANIFEST))?;
        let Reference { registry, repository, .. } = self.reference;
        ensure!(answer.response.status() != StatusCode::NOT_FOUND, "{registry} has no `{name}` of {repository}");
        answer.body(MOST_BYTES)
    }

    pub fn blob(&mut self, digest: Digest, most_bytes: u64) -> Result<Vec<u8>> {
        self.request(Method::GET, self.url.join(&format!("blobs/{digest}"))?, |request| request)?.body(most_bytes)
    }

    pub fn put_blob(&mut self, content: &[u8]) -> Result<()> {
        let begun =
            self.request(Method::POST, self.url.join("blobs/uploads/")?, |post| post.header(CONTENT_LENGTH, 0))?;
        let location = begun.response.headers().get(LOCATION).cloned();
        begun.body(MOST_BYTES)?;
        let mut url = self.url.join(location.context("the registry names no place for the upload")?.to_str()?)?;
        url.query_pairs_mut().append_pair("digest", &Digest::of(content).to_string());
        self.put(url, "application/octet-stream", content)
    }

    pub fn put_manifest(&mut self, manifest: &[u8]) -> Result<()> {
        self.put(self.url.join(&format!("manifests/{}", self.reference.tag))?, MANIFEST, manifest)
    }

    fn put(&mut self, url: Url, media_type: &str, content: &[u8]) -> Result<()> {
        let answer =
            self.request(Method::PUT, url, |put| put.header(CONTENT_TYPE, media_type).body(content.to_vec()))?;
        answer.body(MOST_BYTES).map(drop)
    }

    /// If the registry asks who is calling, it is told, and the request is made once more.
    fn request(
        &mut self,
        method: Method,
        url: Url,
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer> {
        let is_own = url.origin() == self.url.origin();
        let send = |registry: &Self| {
            let client = if method == Method::PUT { &registry.http.uploader } else { &registry.http.client };
            let request = finish(client.request(method.clone(), url.clone()));
            registry.http.send(match &registry.authorization {
                Some(authorization) if is_own => request.header(AUTHORIZATION, authorization),
                _ => request,
            })
        };
        let mut answer = send(self)?;
        let is_from_registry = answer.response.url().origin() == self.url.origin();
        if let Some(challenge) = answer.response.headers().get(WWW_AUTHENTICATE)
            && answer.response.status() == StatusCode::UNAUTHORIZED
            && is_from_registry
        {
            self.authorization = self.respond_to(challenge.to_str()?)?;
            answer = send(self)?;
        }
        self.require_admitted(answer)
    }

    fn require_admitted(&self, answer: Answer) -> Result<Answer> {
        let (status, registry) = (answer.response.status(), &self.reference.registry);
        ensure!(
            ![StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&status),
            "{registry} answers {status}; `docker login {registry}` or `oras login` saves a password in \
             ~/.docker/config.json, where it must be under `auths`"
        );
        Ok(answer)
    }

    /// The header that answers a challenge, for which a token may have to be fetched.
    fn respond_to(&self, challenge: &str) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Grant {
            token: Option<String>,
            access_token: Option<String>,
        }
        let basic = saved_login(&self.reference.registry)?.map(|login| format!("Basic {login}"));
        let challenges =
            http_auth::parse_challenges(challenge).ok().context("the registry's challenge is malformed")?;
        let Some(bearer) = challenges.iter().find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(basic);
        };
        let mut parameters =
            BTreeMap::from_iter(bearer.params.iter().map(|(name, value)| (name.to_lowercase(), value.to_unescaped())));
        let mut realm = Url::parse(&parameters.remove("realm").context("the registry names no server of tokens")?)?;
        let is_safe = if is_loopback(&realm) { is_loopback(&self.url) } else { realm.scheme() == "https" };
        ensure!(is_safe, "the registry's server of tokens is on plain HTTP, or on this machine");
        realm
            .query_pairs_mut()
            .extend_pairs(parameters.iter().filter(|(name, _)| ["service", "scope"].contains(&name.as_str())));
        let request =
            basic.into_iter().fold(self.http.client.get(realm), |get, basic| get.header(AUTHORIZATION, basic));
        match serde_json::from_slice(&self.require_admitted(self.http.send(request)?)?.body(MOST_BYTES)?) {
            Ok(Grant { token: Some(token), .. } | Grant { access_token: Some(token), .. }) => {
                Ok(Some(format!("Bearer {token}")))
            }
            _ => bail!("the registry's server of tokens has sent none"),
        }
    }
}

/// `USER:PASSWORD` in Base64, as `docker login` leaves it.
fn saved_login(registry: &str) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct Config {
        #[serde(default)]
        auths: BTreeMap<String, Login>,
    }
    #[derive(Deserialize)]
    struct Login {
        auth: Option<String>,
    }
    let folder =
        std::env::var_os("DOCKER_CONFIG").map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(".docker")));
    let Some(path) = folder.map(|folder| folder.join("config.json")).filter(|path| path.exists()) else {
        return Ok(None);
    };
    // The parser's own message could quote a password.
    let config = std::fs::read(&path).ok().and_then(|json| serde_json::from_slice::<Config>(&json).ok());
    let mut config = config.with_context(|| format!("cannot read the logins in {}", path.display()))?;
    let key = if registry == DOCKER_HUB { "https://index.docker.io/v1/" } else { registry };
    Ok(config.auths.remove(key).and_then(|login| login.auth))
}
