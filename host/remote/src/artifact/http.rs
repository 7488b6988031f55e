//! Requests whose answers are limited in size and in time.

use std::fmt;
use std::time::Duration;

use anyhow::{Error, Result, anyhow, bail, ensure};
use bytesize::ByteSize;
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, RequestBuilder, Response};

use super::address::is_loopback;
use crate::{tls, wait};

const TO_CONNECT: Duration = Duration::from_secs(10);
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
const LONGEST_TRANSFER: Duration = Duration::from_secs(600);
const MOST_REDIRECTS: usize = 10;

/// The server gave no answer, or one that says that it is out of order.
#[derive(Debug)]
pub struct Unreachable(String);

impl fmt::Display for Unreachable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unreachable {}

pub struct Http {
    pub client: Client,
    /// No answer is due while a large body goes out.
    pub uploader: Client,
}

pub struct Answer {
    pub response: Response,
    server: String,
}

fn may_follow(attempt: &Attempt) -> bool {
    let is_plain_already = attempt.previous().first().is_some_and(|first| first.scheme() == "http");
    let is_local = is_loopback(attempt.url());
    let stays_out = !is_local || attempt.previous().iter().all(is_loopback);
    attempt.previous().len() <= MOST_REDIRECTS && stays_out && (attempt.url().scheme() == "https" || is_plain_already)
}

fn explain(server: &str, error: reqwest::Error) -> Error {
    if tls::is_untrusted(&error) {
        return anyhow!("the certificate of {server} is not trusted; SSL_CERT_FILE can name its authority's");
    }
    if error.is_redirect() {
        return anyhow!("{server} redirects too often, to plain HTTP, or to this machine");
    }
    let cause = tls::causes(&error).last().map_or(String::new(), ToString::to_string);
    Unreachable(format!("cannot reach {server}: {cause}")).into()
}

impl Http {
    pub fn new() -> Result<Self> {
        tls::install_provider();
        let builder = || {
            let redirects =
                Policy::custom(|next| if may_follow(&next) { next.follow() } else { next.error("refused") });
            (Client::builder().user_agent(concat!("millrace/", env!("CARGO_PKG_VERSION"))))
                .redirect(redirects)
                .connect_timeout(TO_CONNECT)
                .timeout(LONGEST_TRANSFER)
        };
        Ok(Self { client: builder().read_timeout(LONGEST_SILENCE).build()?, uploader: builder().build()? })
    }

    /// Gives the answer, whatever its status.
    pub fn send(&self, request: RequestBuilder) -> Result<Answer> {
        let (client, request) = request.build_split();
        let request = request?;
        let server = request.url().authority().to_owned();
        let response = wait(&server, async { client.execute(request).await });
        Ok(Answer { response: response.map_err(|error| explain(&server, error))?, server })
    }
}

impl Answer {
    /// Fails unless the request has succeeded.
    pub fn body(self, most_bytes: u64) -> Result<Vec<u8>> {
        let Self { mut response, server } = self;
        match response.status() {
            status if status.is_server_error() => bail!(Unreachable(format!("{server} answers {status}"))),
            status => ensure!(status.is_success(), "{server} answers {status}"),
        }
        let too_large = || anyhow!("the answer of {server} is over the limit of {}", ByteSize(most_bytes));
        ensure!(response.content_length().is_none_or(|length| length <= most_bytes), too_large());
        let mut body = Vec::new();
        while let Some(chunk) = wait(&server, response.chunk()).map_err(|error| explain(&server, error))? {
            ensure!((body.len() + chunk.len()) as u64 <= most_bytes, too_large());
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}
