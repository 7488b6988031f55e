//! `https://HOST/PATH` and `oci://REGISTRY/NAME:TAG`, either of which may end in `@sha256:DIGEST`.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use url::{Host, Position, Url};

use super::Digest;

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub(super) place: Place,
    pub digest: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Place {
    Url(Url),
    Registry(Reference),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Reference {
    /// With its port.
    pub registry: String,
    pub repository: String,
    pub tag: String,
}

/// Whether a plugin's origin is meant as one.
pub fn is_address(text: &str) -> bool {
    text.contains("://")
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

impl Address {
    /// No refusal quotes the text, which may hold a password.
    pub fn parse(text: &str) -> Result<Self> {
        let (text, mut digest) = match text.rsplit_once("@sha256:") {
            Some((rest, digits)) => (rest, Some(format!("sha256:{digits}").parse()?)),
            None => (text, None),
        };
        let mut url = Url::parse(text).context("a plugin's address is not a valid URL")?;
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "a plugin's address cannot have a user or a password; a registry's are read from ~/.docker/config.json"
        );
        if let Some(fragment) = url.fragment() {
            let digits = fragment.strip_prefix("sha256=").filter(|_| digest.is_none());
            digest = Some(format!("sha256:{}", digits.context("only sha256=DIGEST may follow a `#`")?).parse()?);
            url.set_fragment(None);
        }
        let place = match url.scheme() {
            "oci" => Place::Registry(Reference::parse(&url)?),
            "http" if digest.is_none() && !is_loopback(&url) => {
                bail!(
                    "anyone on the way could replace a plugin that comes over http://; use https://, or add @sha256:DIGEST"
                )
            }
            "http" | "https" => Place::Url(url),
            other => {
                bail!("a plugin is not fetched from `{other}://`; give a file, https://… or oci://REGISTRY/NAME:TAG")
            }
        };
        Ok(Self { place, digest })
    }

    /// Tells its place from any other, and shows nothing of it.
    pub(super) fn fingerprint(&self) -> Digest {
        match &self.place {
            Place::Url(url) => Digest::of(url.as_str().as_bytes()),
            Place::Registry(_) => Digest::of(self.to_string().as_bytes()),
        }
    }

    /// The last part of its path, as a file of it would be named.
    pub fn file_name(&self) -> &str {
        let path = match &self.place {
            Place::Url(url) => url.path(),
            Place::Registry(reference) => &reference.repository,
        };
        path.rsplit('/').next().unwrap_or(path)
    }
}

impl Reference {
    fn parse(url: &Url) -> Result<Self> {
        let path = url.path().trim_start_matches('/');
        let (repository, tag) = path.split_once(':').unwrap_or((path, "latest"));
        let is_name = |name: &str| {
            name.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
                && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
        };
        ensure!(
            url.has_host() && url.query().is_none() && repository.split('/').all(is_name) && is_name(tag),
            "an address in a registry is written oci://REGISTRY/NAME:TAG"
        );
        ensure!(repository == repository.to_lowercase(), "a name in a registry is in lower case");
        Ok(Self { registry: url.authority().into(), repository: repository.into(), tag: tag.into() })
    }
}

/// Without its digest, or its query, which may hold a token.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Url(url) => {
                write!(f, "{}{}", &url[..Position::AfterPath], if url.query().is_some() { "?…" } else { "" })
            }
            Place::Registry(Reference { registry, repository, tag }) => {
                write!(f, "oci://{registry}/{repository}:{tag}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_is_taken_off_the_address() {
        let digest = Digest::of(b"");
        for (text, place, name) in [
            (format!("https://localhost/a/b.wasm@{digest}"), "https://localhost/a/b.wasm", "b.wasm"),
            (format!("https://localhost/b.wasm#sha256={}", digest.hex()), "https://localhost/b.wasm", "b.wasm"),
            (format!("oci://localhost:5000/team/b:1.0@{digest}"), "oci://localhost:5000/team/b:1.0", "b"),
            (format!("oci://localhost/b@{digest}"), "oci://localhost/b:latest", "b"),
        ] {
            let address = Address::parse(&text).unwrap();
            assert_eq!(
                (address.to_string().as_str(), address.file_name(), address.digest),
                (place, name, Some(digest))
            );
        }
    }

    #[test]
    fn what_could_be_tampered_with_or_misread_is_refused() {
        for (text, cause) in [
            ("http://plugins.invalid/a.wasm", "anyone on the way"),
            ("https://localhost/a.wasm@sha256:12", "64 hexadecimal digits"),
            ("https://localhost/a.wasm#md5=12", "only sha256"),
            ("https://me:hunter2@localhost/a.wasm", "cannot have a user"),
            ("oci://localhost/", "oci://REGISTRY/NAME:TAG"),
            ("oci://localhost/a@sha512:12", "oci://REGISTRY/NAME:TAG"),
            ("oci://localhost/Team/a", "lower case"),
            ("ftp://localhost/a.wasm", "not fetched from `ftp://`"),
        ] {
            let refusal = format!("{:#}", Address::parse(text).unwrap_err());
            assert!(refusal.contains(cause) && !refusal.contains("hunter2"), "{text}: {refusal}");
        }
    }
}
