//! WebAssembly components by address: over HTTPS, or in an OCI registry.

mod address;
mod cache;
mod digest;
mod http;
mod layout;
mod registry;

use std::path::Path;

use address::Place;
pub use address::{Address, is_address};
use anyhow::{Context, Result, ensure};
use cache::Cache;
pub use digest::Digest;
use http::{Http, Unreachable};
pub use layout::Interfaces;
use layout::Manifest;
use millrace_console as console;
use registry::Registry;

pub struct Fetched {
    pub wasm: Vec<u8>,
    /// With this, its address gives the same for good. In a registry it is that of the manifest.
    pub digest: Digest,
}

/// What the cache in `folder` has under the address's digest is not asked for again. A component may have `most_bytes`.
pub fn fetch(address: &Address, folder: Option<&Path>, most_bytes: u64) -> Result<Fetched> {
    let cache = Cache::in_folder(folder);
    if let Some(fetched) = address.digest.and_then(|digest| cached(address, digest, &cache)) {
        return Ok(fetched);
    }
    let downloaded = download(address, &cache, most_bytes);
    if address.digest.is_some() {
        return downloaded;
    }
    match downloaded {
        Ok(fetched) => {
            cache.note_latest(address, fetched.digest);
            Ok(fetched)
        }
        Err(error) if error.is::<Unreachable>() => {
            let latest = cache.latest(address).and_then(|digest| cached(address, digest, &cache));
            latest
                .inspect(|_| console::warn(&format!("{error:#}; {address} is taken as it was last fetched")))
                .ok_or(error)
        }
        Err(error) => Err(error),
    }
}

fn cached(address: &Address, digest: Digest, cache: &Cache) -> Option<Fetched> {
    let content = cache.get(digest)?;
    let wasm = match address.place {
        Place::Url(_) => content,
        Place::Registry(_) => cache.get(Manifest::parse(&content).ok()?.component().ok()?.digest)?,
    };
    Some(Fetched { wasm, digest })
}

fn download(address: &Address, cache: &Cache, most_bytes: u64) -> Result<Fetched> {
    let keep = |content: &[u8], expected: Option<Digest>| {
        let digest = Digest::of(content);
        if let Some(expected) = expected {
            ensure!(digest == expected, "its digest is {digest}, and not {expected}");
        }
        cache.put(digest, content);
        Ok(digest)
    };
    match &address.place {
        Place::Url(url) => {
            let http = Http::new()?;
            let wasm = http.send(http.client.get(url.clone()))?.body(most_bytes)?;
            Ok(Fetched { digest: keep(&wasm, address.digest)?, wasm })
        }
        Place::Registry(reference) => {
            let mut registry = Registry::connect(reference)?;
            let manifest = registry.manifest(address.digest)?;
            let digest = keep(&manifest, address.digest)?;
            let layer = Manifest::parse(&manifest)?.component()?.digest;
            let wasm = cache.get(layer).map_or_else(|| registry.blob(layer, most_bytes), Ok)?;
            keep(&wasm, Some(layer)).context("the registry has sent another component than its manifest names")?;
            Ok(Fetched { wasm, digest })
        }
    }
}

/// Returns the digest of its manifest.
pub fn push(address: &Address, wasm: &[u8], interfaces: &Interfaces) -> Result<Digest> {
    let (Place::Registry(reference), None) = (&address.place, address.digest) else {
        anyhow::bail!("a plugin is pushed to oci://REGISTRY/NAME:TAG, with no digest");
    };
    let config = layout::config(wasm, interfaces);
    let manifest = serde_json::to_vec(&Manifest::of(&config, wasm))?;
    let mut registry = Registry::connect(reference)?;
    registry.put_blob(wasm)?;
    registry.put_blob(&config)?;
    registry.put_manifest(&manifest)?;
    Ok(Digest::of(&manifest))
}
