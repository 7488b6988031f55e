//! A schema registry with Confluent's API.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use millrace_connector::kafka::Topic;
use millrace_remote::{Failure, retry, tls, wait};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use plugin_shared::schema::{Registered, SchemaFile, SchemaId};
use reqwest::{Client, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

/// As Confluent's own tools name `USER:PASSWORD`.
const CREDENTIALS: &str = "SCHEMA_REGISTRY_BASIC_AUTH_USER_INFO";
const CONTENT_TYPE: &str = "application/vnd.schemaregistry.v1+json";
/// A registry older than Confluent's 8.0 does not know this part of a path.
const GUIDS: &str = "guids";
const PATIENCE: Duration = Duration::from_secs(4);
/// A replica that lags may lack a schema for this long after another has given it its id.
const REPLICA_LAG: Duration = Duration::from_secs(5);
const LARGEST_ANSWER: usize = 4 << 20;
const MOST_FILES: usize = 100;
const MOST_REMEMBERED: usize = 1000;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Version {
    #[serde(skip_serializing)]
    id: u32,
    #[serde(skip_serializing)]
    version: i64,
    schema: String,
    /// Avro's is left out.
    schema_type: Option<String>,
    references: Vec<Reference>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Refusal {
    error_code: u32,
    message: String,
}

pub struct Registry {
    client: Client,
    /// Without its credentials.
    url: Url,
    credentials: Option<(String, String)>,
    /// That of the topic's values, which tells the registry in which context to look for an id. A pattern has none.
    subject: Option<String>,
    known: Mutex<HashMap<SchemaId, Arc<Registered>>>,
    /// When each id that it lacks was first asked for.
    missing: Mutex<HashMap<SchemaId, Instant>>,
}

fn subject_of(topic: &Topic) -> String {
    format!("{}-value", topic.name)
}

/// The newest schema of a topic's values, and its number.
pub fn latest_schema(registry: &str, topic: &Topic) -> Result<(u32, Registered)> {
    let (registry, subject) = (Registry::open(registry, topic)?, subject_of(topic));
    retry(|| {
        let found = registry.request(&["subjects", &subject, "versions", "latest"], None, None)?;
        let found: Version = found.with_context(|| format!("the registry has no subject {subject}"))?;
        Ok((found.id, registry.with_references(SchemaId::Number(found.id), found)?))
    })
}

impl Registry {
    pub fn open(url: &str, topic: &Topic) -> Result<Self> {
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url = url.context("a registry's URL starts with http:// or https://")?;
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let from_variable =
            || std::env::var(CREDENTIALS).ok()?.split_once(':').map(|(user, password)| (user.into(), password.into()));
        let credentials =
            url.password().map(|password| (decoded(url.username()), decoded(password))).or_else(from_variable);
        _ = url.set_username("").and(url.set_password(None));
        tls::install_provider();
        let client = Client::builder().timeout(PATIENCE).redirect(reqwest::redirect::Policy::none()).build()?;
        let subject = (!topic.is_pattern()).then(|| subject_of(topic));
        Ok(Self { client, url, credentials, subject, known: Mutex::default(), missing: Mutex::default() })
    }

    /// Posts if there is a body. `None` if there is no such subject, version or schema.
    fn request<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: Option<(&str, &str)>,
        body: Option<&Version>,
    ) -> Result<Option<T>, Failure> {
        let (mut url, name) = (self.url.clone(), format!("the registry at {}", self.url));
        url.path_segments_mut().iter_mut().for_each(|segments| _ = segments.pop_if_empty().extend(path));
        if let Some((name, value)) = query {
            url.query_pairs_mut().append_pair(name, value);
        }
        let mut request = match body {
            Some(body) => self
                .client
                .post(url)
                .header("content-type", CONTENT_TYPE)
                .body(serde_json::to_vec(body).context("a schema")?),
            None => self.client.get(url),
        };
        if let Some((user, password)) = &self.credentials {
            request = request.basic_auth(user, Some(password));
        }
        let exchange = async {
            let (mut response, mut bytes) = (request.send().await?, Vec::new());
            while let Some(more) = response.chunk().await?.filter(|_| bytes.len() <= LARGEST_ANSWER) {
                bytes.extend_from_slice(&more);
            }
            Ok((response.status(), bytes))
        };
        let (status, bytes) = wait(&name, exchange).map_err(|error: reqwest::Error| {
            let cause = anyhow!("{name}: {}", tls::causes(&error).last().unwrap_or(&error));
            if tls::is_untrusted(&error) { Failure::Permanent(cause) } else { Failure::Transient(cause) }
        })?;
        if status.is_success() {
            return Ok(serde_json::from_slice(&bytes)
                .ok()
                .with_context(|| format!("{name} does not answer as one"))?);
        }
        let Refusal { error_code, message } = serde_json::from_slice(&bytes).unwrap_or_default();
        let cause = anyhow!("{name} answered {status} {message:.500}");
        match status {
            StatusCode::NOT_FOUND if (40401..=40403).contains(&error_code) || path.starts_with(&["schemas", GUIDS]) => {
                Ok(None)
            }
            StatusCode::UNAUTHORIZED => Err(anyhow!("{cause}; set {CREDENTIALS} to USER:PASSWORD").into()),
            StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => Err(Failure::Transient(cause)),
            _ if status.is_server_error() => Err(Failure::Transient(cause)),
            _ => Err(Failure::Permanent(cause)),
        }
    }

    /// One that the registry does not have has no files.
    pub fn schema(&self, id: SchemaId) -> Result<Arc<Registered>, Failure> {
        if let Some(known) = self.known.lock().get(&id) {
            return Ok(known.clone());
        }
        let unknown = || Registered { id, kind: String::new(), files: Vec::new(), start: Vec::new() }.into();
        let collection = match id {
            // Its ids are signed, and it refuses a path with one that is too high.
            SchemaId::Number(number) if i32::try_from(number).is_err() => return Ok(unknown()),
            SchemaId::Number(_) => "ids",
            SchemaId::Guid(_) => GUIDS,
        };
        let subject = self.subject.as_deref().map(|subject| ("subject", subject));
        let Some(found) = self.request(&["schemas", collection, &id.to_string()], subject, None)? else {
            if self.may_yet_come(id) {
                return Err(Failure::Transient(anyhow!("the registry at {} has no schema {id} yet", self.url)));
            }
            return Ok(unknown());
        };
        let (schema, mut known) = (Arc::new(self.with_references(id, found)?), self.known.lock());
        if known.len() >= MOST_REMEMBERED {
            known.clear();
        }
        known.insert(id, schema.clone());
        Ok(schema)
    }

    fn may_yet_come(&self, id: SchemaId) -> bool {
        let mut missing = self.missing.lock();
        // So many are no lag's doing.
        if missing.len() >= MOST_REMEMBERED {
            return missing.get(&id).is_some_and(|since| since.elapsed() < REPLICA_LAG);
        }
        missing.entry(id).or_insert_with(Instant::now).elapsed() < REPLICA_LAG
    }

    fn with_references(&self, id: SchemaId, version: Version) -> Result<Registered, Failure> {
        let (kind, mut files) = (version.schema_type.clone().unwrap_or("AVRO".into()), Vec::new());
        self.add_files(format!("schema-{id}"), version, &mut Vec::new(), &mut files)?;
        Ok(Registered { id, kind, files, start: Vec::new() })
    }

    /// Each file comes after those that it refers to.
    fn add_files(
        &self,
        name: String,
        version: Version,
        begun: &mut Vec<String>,
        files: &mut Vec<SchemaFile>,
    ) -> Result<(), Failure> {
        begun.push(name.clone());
        if begun.len() > MOST_FILES {
            return Err(anyhow!("{} refers to over {MOST_FILES} others", begun[0]).into());
        }
        for Reference { name, subject, version } in version.references {
            if !begun.contains(&name) {
                // A version that has been deleted softly still serves those that refer to it.
                let path = ["subjects", &subject, "versions", &version.to_string()];
                let found = self.request(&path, Some(("deleted", "true")), None)?;
                let found = found.with_context(|| {
                    format!("the registry lacks version {version} of {subject}, to which {} refers", begun[0])
                })?;
                self.add_files(name, found, begun, files)?;
            }
        }
        files.push(SchemaFile { name, text: version.schema });
        Ok(())
    }

    /// Gives the id of a schema for a topic's values. Each file that it refers to is a subject of its own.
    pub fn register(&self, topic: &Topic, Registered { kind, files, .. }: &Registered) -> Result<u32> {
        ensure!(!files.is_empty(), "the formatter gave no schema");
        let (mut references, mut id) = (Vec::new(), 0);
        for (number, SchemaFile { name, text }) in (1..).zip(files) {
            let subject = if number == files.len() { subject_of(topic) } else { name.clone() };
            let wanted = Version {
                schema: text.clone(),
                schema_type: Some(kind.clone()),
                references: references.clone(),
                ..Version::default()
            };
            let found = retry(|| self.find_or_add(&subject, &wanted))
                .with_context(|| format!("cannot register a schema for {subject}"))?;
            references.push(Reference { name: name.clone(), subject, version: found.version });
            id = found.id;
        }
        Ok(id)
    }

    /// To find one takes only the right to read.
    fn find_or_add(&self, subject: &str, wanted: &Version) -> Result<Version, Failure> {
        let find = || self.request(&["subjects", subject], None, Some(wanted));
        if let Some(found) = find()? {
            return Ok(found);
        }
        self.request::<Version>(&["subjects", subject, "versions"], None, Some(wanted))?;
        // To add it again changes nothing.
        find()?
            .ok_or_else(|| Failure::Transient(anyhow!("the registry does not show the schema that it has taken yet")))
    }
}
