//! `host push`.

use anyhow::{Context, Result};
use millrace_plugin::{Code, Limits, Plugin};
use millrace_remote::artifact::{self, Address};

use super::{Mistake, print};

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// Its .wasm file
    plugin: String,
    /// Where it goes
    #[arg(value_name = "oci://REGISTRY/NAME:TAG")]
    address: String,
}

/// Prints the address with its digest.
pub fn run(Arguments { plugin, address }: Arguments) -> Result<()> {
    let address = Address::parse(&address).map_err(Mistake)?;
    let code = Code::read(&plugin).map_err(Mistake)?;
    let interfaces = Plugin::load(&code, Limits::DEFAULT).map_err(Mistake)?.interfaces();
    let digest =
        artifact::push(&address, &code.wasm, &interfaces).with_context(|| format!("cannot push to {address}"))?;
    print(&format!("{address}@{digest}\n"))
}
