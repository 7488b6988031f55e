//! One instance of a plugin, within its limits and with nothing but its grants.

use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use bytesize::ByteSize;
use millrace_console as console;
use millrace_data::time::Duration;
use wasmtime::component::{Instance, ResourceTable, ResourceTableError};
use wasmtime::{ResourceLimiter, Store, Trap};
use wasmtime_wasi::{I32Exit, WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtxView, WasiHttpView};

use super::grants::{Refusal, with_advice};
use super::http::Http;
use super::log::Log;
use super::runtime::{TICK, runtime};
use super::{Configured, Grants, Plugin};
use crate::meter;

/// How many files, sockets and other handles an instance may hold.
const MOST_HANDLES: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub memory: ByteSize,
    pub timeout: Duration,
}

impl Limits {
    pub const DEFAULT: Self = Self { memory: ByteSize::mib(256), timeout: Duration(10_000) };
}

#[derive(Clone, Copy)]
pub struct MemoryUse {
    pub taken: usize,
    pub left: usize,
}

pub struct State {
    wasi: WasiCtx,
    http: Http,
    handles: ResourceTable,
    memory: MemoryLimiter,
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.handles }
    }
}

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        self.http.view(&mut self.handles)
    }
}

struct MemoryLimiter {
    /// The bytes left to an instance, for all its modules, memories and tables together.
    left: usize,
    meter: meter::Instance,
}

#[derive(Debug)]
struct OutOfMemory;

impl std::fmt::Display for OutOfMemory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("out of memory")
    }
}

impl std::error::Error for OutOfMemory {}

impl MemoryLimiter {
    fn take(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.left = self.left.checked_sub(bytes).ok_or(OutOfMemory)?;
        self.meter.grew(bytes);
        Ok(true)
    }
}

impl ResourceLimiter for MemoryLimiter {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.take(desired - current)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.take((desired - current).saturating_mul(size_of::<usize>()))
    }

    /// Each reserves gigabytes of address space, however small it is.
    fn memories(&self) -> usize {
        16
    }
}

/// A call that did not return. The instance cannot be used again.
#[derive(Debug)]
pub(super) struct Crash {
    message: String,
    pub timed_out: bool,
}

impl std::fmt::Display for Crash {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Crash {}

pub(super) struct Sandbox {
    pub name: String,
    store: Store<State>,
    instance: Option<Instance>,
    limits: Limits,
    log: Log,
    refusal: Refusal,
    tokio: &'static tokio::runtime::Handle,
}

impl Sandbox {
    pub fn of(configured: &Configured) -> Result<Self> {
        Self::new(&configured.plugin, &configured.name, configured.limits, &configured.grants)
    }

    pub fn new(plugin: &Plugin, name: &str, limits: Limits, grants: &Grants) -> Result<Self> {
        let (runtime, log, refusal) = (runtime()?, Log::default(), Refusal::default());
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MOST_HANDLES);
        let memory = MemoryLimiter { left: limits.memory.as_u64() as usize, meter: meter::Instance::new(name) };
        let http = Http::new(grants.origins.clone(), refusal.clone());
        let state = State { wasi: grants.context(&log, refusal.clone())?, http, handles, memory };
        let mut store = Store::new(&runtime.engine, state);
        store.limiter(|state| &mut state.memory);
        let mut sandbox =
            Self { name: name.into(), store, instance: None, limits, log, refusal, tokio: &runtime.tokio };
        sandbox.instance = Some(sandbox.call(async |store| {
            store.data_mut().memory.take(plugin.footprint)?;
            plugin.pre.instantiate_async(store).await
        })?);
        Ok(sandbox)
    }

    /// The bytes that it has taken, which it never gives back, and those that it may still take.
    pub fn memory(&self) -> MemoryUse {
        let left = self.store.data().memory.left;
        MemoryUse { taken: self.limits.memory.as_u64() as usize - left, left }
    }

    /// Finds the functions of a role.
    pub fn bind<G>(&mut self, load: impl FnOnce(&mut Store<State>, &Instance) -> wasmtime::Result<G>) -> Result<G> {
        let instance = self.instance.context("the plugin has no instance")?;
        load(&mut self.store, &instance).map_err(|error| {
            anyhow!("plugin `{}` does not fit the plugin interface: {error:#}; build it against the files that `host new` writes", self.name)
        })
    }

    pub fn call<T>(&mut self, call: impl AsyncFnOnce(&mut Store<State>) -> wasmtime::Result<T>) -> Result<T, Crash> {
        let timeout = self.limits.timeout.to_std();
        self.store.set_epoch_deadline(timeout.div_duration_f64(TICK) as u64 + 2);
        let started = Instant::now();
        let outcome = self.tokio.block_on(async { tokio::time::timeout(timeout, call(&mut self.store)).await });
        self.store.data().memory.meter.called(started.elapsed());
        if let Some((flag, place)) = self.refusal.get() {
            console::warn_once(&format!("plugin `{0}` was refused {place}; {flag} {0}={place} grants that", self.name));
        }
        match outcome {
            Ok(Ok(value)) => {
                self.log.flush(&self.name);
                Ok(value)
            }
            Ok(Err(error)) => Err(self.crash(&error)),
            Err(_) => Err(self.crash(&Trap::Interrupt.into())),
        }
    }

    /// A call that may answer with an error of its own.
    pub fn try_call<T>(
        &mut self,
        call: impl AsyncFnOnce(&mut Store<State>) -> wasmtime::Result<Result<T, String>>,
    ) -> Result<T> {
        self.call(call)?.map_err(|message| self.reported(&message))
    }

    /// An error in the plugin's own words.
    pub fn reported(&self, message: &str) -> anyhow::Error {
        anyhow!(with_advice(&self.name, format!("plugin `{}`: {message:.4000}", self.name)))
    }

    /// The error for an answer that breaks the interface's rules.
    pub fn malformed(&self, cause: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("plugin `{}` returned malformed data: {cause:#}", self.name)
    }

    fn crash(&self, error: &wasmtime::Error) -> Crash {
        let (last_words, trap) = (self.log.last_words(&self.name), error.downcast_ref::<Trap>());
        let root = error.root_cause().to_string();
        self.store.data().memory.meter.crashed();
        let cause = match (trap, last_words, error.downcast_ref::<I32Exit>()) {
            (Some(Trap::Interrupt), ..) => {
                format!("took over {} for one call; raise the limit with --plugin-timeout", self.limits.timeout)
            }
            _ if error.is::<OutOfMemory>() => {
                format!("needs over {} of memory; raise the limit with --plugin-memory", self.limits.memory)
            }
            (Some(Trap::StackOverflow), ..) => "overflowed its stack; look for endless recursion".into(),
            (Some(Trap::MemoryOutOfBounds), ..) => {
                "reached outside its memory, as it does when its stack overflows".into()
            }
            (_, Some(words), _) => with_advice(&self.name, format!("panicked: {words}")),
            (.., Some(exit)) => {
                format!("called exit with status {}; a plugin reports a failure by returning an error", exit.0)
            }
            _ if matches!(error.downcast_ref(), Some(ResourceTableError::Full)) => {
                format!("holds over {MOST_HANDLES} files, sockets and other handles at once")
            }
            _ if root.contains("fuel") => {
                "passed over 128 MiB in one call; it must return large results in pieces".into()
            }
            _ => format!("crashed: {root}"),
        };
        Crash { message: format!("plugin `{}` {cause}", self.name), timed_out: trap == Some(&Trap::Interrupt) }
    }
}
