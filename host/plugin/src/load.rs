//! From a name, a file or an address to a plugin that has described itself.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use millrace_arithmetic::aggregate::opaque::Declaration;
use millrace_data::Signature;
use millrace_remote::artifact::{self, Address, Digest, Interfaces};
use semver::{Version, VersionReq};
use serde::{Deserialize, Serialize};
use wasmtime::component::InstancePre;

use super::bindings::{aggregate, extractor, formatter, function, processor, sink, source};
use super::runtime::runtime;
use super::sandbox::{Sandbox, State};
use super::{Description, Grants, Limits, Role, cache, footprint};

/// The version of the plugin interface.
const INTERFACE: &str = "0.2.0";
const PACKAGE: &str = "millrace:plugin/";
const LARGEST: u64 = 128 << 20;
pub(super) const INVALID: &str = "it is not a valid component; build it again";
const BUILD: &str = "cargo build --release --target wasm32-wasip2";

/// The name and the WebAssembly of each plugin that the program has in it.
type Bundle = &'static [(&'static str, &'static [u8])];

static BUNDLED: OnceLock<Bundle> = OnceLock::new();

/// Makes some plugins known by name. The program does so once, before it plans a job.
pub fn register_bundled(plugins: Bundle) {
    BUNDLED.get_or_init(|| plugins);
}

pub fn bundled() -> Bundle {
    BUNDLED.get().copied().unwrap_or_default()
}

/// A plugin's WebAssembly.
#[derive(Clone, Serialize, Deserialize)]
pub struct Code {
    /// The bundled plugin's name, the file's path, or the address.
    pub origin: String,
    #[serde(with = "serde_bytes")]
    pub wasm: Vec<u8>,
}

impl Code {
    pub fn is_bundled(name: &str) -> bool {
        bundled().iter().any(|&(bundled, _)| bundled == name)
    }

    /// Its origin, for messages.
    fn shown(&self) -> String {
        Address::parse(&self.origin).map_or(self.origin.clone(), |address| address.to_string())
    }

    /// `saved` is the digest that the address had when the job began. Also returns the one that it has.
    pub fn fetch(origin: &str, saved: Option<Digest>) -> Result<(Self, Digest)> {
        let mut address = Address::parse(origin)?;
        let is_pinned = address.digest.is_some();
        address.digest = address.digest.or(saved);
        let fetched = artifact::fetch(&address, cache::folder(), LARGEST).with_context(|| match saved {
            Some(_) if !is_pinned => format!(
                "cannot fetch the plugin {address} as it was when the job began; to go on with another, add its @sha256:DIGEST"
            ),
            _ => format!("cannot fetch the plugin {address}"),
        })?;
        if !is_pinned {
            let kept = if saved.is_some() { ", as when the job began" } else { "" };
            millrace_console::line(&format!("the plugin is {address}@{}{kept}", fetched.digest));
        }
        Ok((Self { origin: origin.into(), wasm: fetched.wasm }, fetched.digest))
    }

    pub fn read(origin: &str) -> Result<Self> {
        if artifact::is_address(origin) {
            return Ok(Self::fetch(origin, None)?.0);
        }
        if let Some((_, wasm)) = bundled().iter().find(|(name, _)| *name == origin) {
            return Ok(Self { origin: origin.into(), wasm: wasm.to_vec() });
        }
        if !origin.contains(['.', '/']) && !Path::new(origin).exists() {
            let names: Vec<&str> = bundled().iter().map(|&(name, _)| name).collect();
            bail!("there is no plugin `{origin}`; give a .wasm file or one of: {}", names.join(", "));
        }
        let mut wasm = Vec::new();
        (File::open(origin).and_then(|file| file.take(LARGEST + 1).read_to_end(&mut wasm)))
            .with_context(|| format!("cannot read the plugin {origin}"))?;
        ensure!(wasm.len() as u64 <= LARGEST, "the plugin {origin} is over the limit of 128 MiB");
        Ok(Self { origin: origin.into(), wasm })
    }
}

pub struct Plugin {
    pub origin: String,
    pub roles: BTreeMap<Role, Description>,
    /// The interfaces that it imports.
    pub imports: Vec<String>,
    /// The version of the plugin interface that it was built for.
    pub interface: String,
    /// If it has those roles.
    pub function: Option<Signature>,
    pub aggregate: Option<Declaration>,
    /// The bytes that an instance takes besides its memories and tables.
    pub(super) footprint: usize,
    pub(super) pre: InstancePre<State>,
}

impl Plugin {
    pub fn load(code: &Code, limits: Limits) -> Result<Self> {
        let mut plugin = Self::link(code).with_context(|| format!("cannot load the plugin {}", code.shown()))?;
        let mut sandbox = Sandbox::new(&plugin, &code.shown(), limits, &Grants::default())?;
        for (role, description) in &mut plugin.roles {
            macro_rules! describe {
                ($role:ident) => {{
                    let guest =
                        sandbox.bind(|store, instance| $role::GuestIndices::new(&plugin.pre)?.load(store, instance))?;
                    sandbox.call(async |store| guest.call_describe(store).await)?
                }};
            }
            let described = match role {
                Role::Source => describe!(source),
                Role::Extractor => describe!(extractor),
                Role::Processor => describe!(processor),
                Role::Function => describe!(function),
                Role::Aggregate => describe!(aggregate),
                Role::Formatter => describe!(formatter),
                Role::Sink => describe!(sink),
            };
            *description = described.try_into().with_context(|| format!("plugin {}", code.shown()))?;
        }
        if plugin.roles.contains_key(&Role::Function) {
            plugin.function = Some(super::function::declare(&plugin, &mut sandbox)?);
        }
        if let Some(description) = plugin.roles.get(&Role::Aggregate) {
            plugin.aggregate = Some(super::aggregate::declare(&plugin, description.callable_name(), &mut sandbox)?);
        }
        Ok(plugin)
    }

    fn link(Code { origin, wasm }: &Code) -> Result<Self> {
        match wasm.get(..8) {
            Some(b"\0asm\x01\0\0\0") => bail!("it is a core module, not a component; build it with `{BUILD}`"),
            Some([0, b'a', b's', b'm', ..]) => {}
            _ => {
                bail!("it is not a WebAssembly component; build a plugin with `{BUILD}`, or start one with `host new`")
            }
        }
        let runtime = runtime()?;
        let footprint = footprint::of(wasm)?;
        let component = cache::compile(&runtime.engine, origin, wasm).context(INVALID)?;
        let shape = component.component_type();
        let (mut roles, mut interface) = (BTreeMap::new(), Cow::from(INTERFACE));
        for (export, _) in shape.exports(&runtime.engine) {
            let Some((name, version)) = export.strip_prefix(PACKAGE).and_then(|rest| rest.split_once('@')) else {
                continue;
            };
            require_known_interface(version)?;
            interface = version.to_owned().into();
            roles.extend(
                Role::ALL.into_iter().find(|role| role.to_string() == name).map(|role| (role, Description::default())),
            );
        }
        ensure!(
            !roles.is_empty(),
            "it exports no role; in Rust, make it a `cdylib` and add a macro such as `export_extractor!`"
        );
        let imports: Vec<String> = shape.imports(&runtime.engine).map(|(name, _)| name.into()).collect();
        let pre = runtime.linker.instantiate_pre(&component).map_err(|error| {
            anyhow!("{error:#}. A plugin may import only WASI 0.2; remove that import and build it again")
        })?;
        let (origin, interface, function, aggregate) = (origin.clone(), interface.into(), None, None);
        Ok(Self { origin, roles, imports, interface, function, aggregate, footprint, pre })
    }

    pub fn interfaces(&self) -> Interfaces {
        let exports = self.roles.keys().map(|role| format!("{PACKAGE}{role}@{}", self.interface)).collect();
        Interfaces { exports, imports: self.imports.clone() }
    }

    /// Whether flags may call it this: by a name that it gives itself, or by that of its file.
    pub fn answers_to(&self, name: &str) -> bool {
        let address = Address::parse(&self.origin).ok();
        let file = address.as_ref().map_or(self.origin.as_str(), Address::file_name);
        let stem = Path::new(file).file_stem().and_then(|stem| stem.to_str());
        (self.roles.values().map(|role| role.name.as_str()).chain(stem))
            .any(|own| own.replace('_', "-") == name.replace('_', "-"))
    }
}

fn require_known_interface(version: &str) -> Result<()> {
    let built_for = Version::parse(version).ok();
    let known = VersionReq::parse(INTERFACE)?;
    if built_for.as_ref().is_some_and(|built_for| known.matches(built_for)) {
        return Ok(());
    }
    let own = Version::parse(INTERFACE)?;
    let upgrade = if built_for.is_some_and(|built_for| built_for > own) { "upgrade Millrace, or " } else { "" };
    bail!(
        "it was built for version {version:.80} of the plugin interface, and this host has {INTERFACE}; \
         {upgrade}run `host new --refresh` in its project and build it again, \
         with `{BUILD}`, `python3 build.py` or `npm run build`"
    )
}
