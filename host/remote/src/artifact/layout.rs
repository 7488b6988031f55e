//! The Wasm OCI artifact layout, which `wkg` and the Bytecode Alliance's other tools read and write.

use anyhow::{Context, Result, bail};
use millrace_data::Time;
use serde::{Deserialize, Serialize};

use super::Digest;

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const LAYER: &str = "application/wasm";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    schema_version: u32,
    media_type: Option<String>,
    config: Descriptor,
    layers: Vec<Descriptor>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    media_type: String,
    pub digest: Digest,
    size: u64,
}

/// Those of a component, by their full names.
#[derive(Serialize)]
pub struct Interfaces {
    pub exports: Vec<String>,
    pub imports: Vec<String>,
}

impl Descriptor {
    fn of(media_type: &str, content: &[u8]) -> Self {
        Self { media_type: media_type.into(), digest: Digest::of(content), size: content.len() as u64 }
    }
}

impl Manifest {
    pub fn of(config: &[u8], wasm: &[u8]) -> Self {
        Self {
            schema_version: 2,
            media_type: Some(MANIFEST.into()),
            config: Descriptor::of(CONFIG, config),
            layers: vec![Descriptor::of(LAYER, wasm)],
        }
    }

    pub fn parse(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(json).context("its manifest is not that of a WebAssembly component")
    }

    pub fn component(&self) -> Result<&Descriptor> {
        match Vec::from_iter(self.layers.iter().filter(|layer| layer.media_type == LAYER))[..] {
            [layer] => Ok(layer),
            ref layers => bail!("it has {} layers of the type {LAYER}, where a plugin has one", layers.len()),
        }
    }
}

pub fn config(wasm: &[u8], interfaces: &Interfaces) -> Vec<u8> {
    let config = serde_json::json!({
        "created": millrace_data::Value::Time(Time::now()).to_string(),
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [Digest::of(wasm)],
        "component": interfaces,
    });
    config.to_string().into()
}
