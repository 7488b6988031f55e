//! What consumers and producers share: their properties, and word of trouble.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use millrace_connector::kafka::Topic;
use millrace_console as console;
use parking_lot::Mutex;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};

/// How long a broker has to answer a question.
pub const PATIENCE: Duration = Duration::from_secs(10);
const NO_OAUTH: &str =
    "OAUTHBEARER with a token from elsewhere, as with OIDC, is not built in; use SCRAM, PLAIN or a client certificate";
const WARN_EVERY: Duration = Duration::from_secs(60);

/// The user's properties on top of `defaults`. No error quotes the file, since any part of it may be secret.
pub fn configure(topic: &Topic, file: Option<&Path>, defaults: &[(&str, &str)]) -> Result<ClientConfig> {
    let mut config = ClientConfig::new();
    config.set("client.id", "millrace").set("enable.metrics.push", "false").set("reconnect.backoff.max.ms", "2000");
    defaults.iter().for_each(|&(name, value)| _ = config.set(name, value));
    if let Some(file) = file {
        let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim)) {
            if line.is_empty() || line.starts_with(['#', '!']) {
                continue;
            }
            let at = || format!("{}, line {number}", file.display());
            let (name, value) = line.split_once('=').with_context(|| format!("{}: expected NAME=VALUE", at()))?;
            let (name, value) = (name.trim(), value.trim());
            let is_for_oidc =
                name.starts_with("sasl.oauthbearer") && name != "sasl.oauthbearer.config" && value != "default";
            ensure!(!is_for_oidc, "{}: {NO_OAUTH}", at());
            ensure!(
                ClientConfig::new().set(name, value).create_native_config().is_ok(),
                "{}: librdkafka does not take this property or this value; its names differ from the Java client's",
                at()
            );
            config.set(name, value);
        }
    }
    let is_oauth = |name| config.get(name).is_some_and(|mechanism| mechanism.eq_ignore_ascii_case("OAUTHBEARER"));
    let makes_own_tokens = config.get("enable.sasl.oauthbearer.unsecure.jwt").is_some();
    ensure!(makes_own_tokens || !is_oauth("sasl.mechanism") && !is_oauth("sasl.mechanisms"), NO_OAUTH);
    if config.get("ssl.ca.location").or(config.get("ssl.ca.pem")).is_none() {
        // An OpenSSL that is compiled in would look only where it would have been installed.
        let chosen = std::env::var("SSL_CERT_FILE").or_else(|_| std::env::var("SSL_CERT_DIR"));
        config.set("ssl.ca.location", chosen.as_deref().unwrap_or("probe"));
    }
    config.set("bootstrap.servers", &topic.brokers);
    Ok(config)
}

/// Hears of the failures that librdkafka meets in the background.
#[derive(Default)]
pub struct Listener {
    reason: Mutex<String>,
    last_warning: Mutex<Option<Instant>>,
    /// The first message that could not be delivered.
    pub undelivered: Mutex<Option<KafkaError>>,
}

impl ClientContext for Listener {
    fn error(&self, error: KafkaError, reason: &str) {
        // This follows a failure that has a better reason.
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            *self.reason.lock() = reason.into();
        }
    }
}

impl Listener {
    pub fn reason(&self) -> String {
        self.reason.lock().clone()
    }

    /// The error of a question that no broker has answered.
    pub fn silence(&self) -> anyhow::Error {
        let reason = self.reason();
        anyhow!("no broker answered in {} s{}{reason}", PATIENCE.as_secs(), if reason.is_empty() { "" } else { ": " })
    }

    /// Tells the user, now and then, that the job waits for a broker.
    pub fn warn(&self, topic: &Topic) {
        let mut last = self.last_warning.lock();
        let reason =
            Some(self.reason()).filter(|reason| !reason.is_empty()).unwrap_or("a broker does not answer".into());
        if last.is_none_or(|last| last.elapsed() >= WARN_EVERY) {
            console::warn(&format!("{topic}: {reason}; trying again"));
            *last = Some(Instant::now());
        }
    }
}
