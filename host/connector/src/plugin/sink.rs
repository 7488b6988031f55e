//! A plugin as a destination.

use anyhow::Context;
use millrace_checkpoint::stored::Committable;
use millrace_checkpoint::{BlobStore, read_blob};
use millrace_data::time::TimeZone;
use millrace_data::{Field, Problem, Table};
use millrace_plugin::{Configured, SinkInstance};
use millrace_remote::Failure;

use crate::Staging;
use crate::delivery::{DeliverySink, Destination};
use crate::staging::Stager;

/// What the plugin says of a transaction is a committable's data followed by its blobs.
const VERSION: u32 = 1;

/// A plugin that is parallel has an instance on each worker.
pub fn plugin_sink(plugin: Configured, schema: Vec<Field>, zone: TimeZone) -> DeliverySink {
    let is_parallel = plugin.is_parallel();
    let sink = DeliverySink::new(move || {
        Ok(Box::new(Plugin { sink: SinkInstance::open(&plugin, &schema)?, zone: zone.clone(), stager: None }))
    });
    if is_parallel { sink.with_writers_per_node(usize::MAX) } else { sink }
}

struct Plugin {
    sink: SinkInstance,
    zone: TimeZone,
    stager: Option<Stager>,
}

impl Destination for Plugin {
    fn begin(&mut self, instance: usize, staging: Option<&Staging>) -> Result<(), Failure> {
        self.stager = staging.map(|staging| staging.stager(instance));
        if instance == 0 { self.sink.abort() } else { Ok(()) }
    }

    fn least_dealt(&self) -> Option<usize> {
        Some(1)
    }

    fn write(&mut self, table: &Table) -> Result<Vec<Problem>, Failure> {
        self.sink.write(table.clone(), &self.zone)?;
        Ok(Vec::new())
    }

    fn prepare(&mut self) -> Result<Option<Committable>, Failure> {
        let mut committable = Committable { version: VERSION, data: self.sink.prepare()?, blobs: Vec::new() };
        // It may be too large for the manifest.
        if let Some(stager) = &mut self.stager {
            stager.write(&std::mem::take(&mut committable.data))?;
            committable.blobs.extend(stager.seal()?);
        }
        Ok(Some(committable))
    }

    fn commit(&mut self, committable: &Committable, store: Option<&dyn BlobStore>) -> Result<(), Failure> {
        let mut transaction = committable.data.clone();
        for blob in &committable.blobs {
            read_blob(store.context("only a checkpoint has blobs")?, blob, |block| {
                transaction.extend_from_slice(block);
                Ok(())
            })?;
        }
        self.sink.commit(&transaction)
    }
}
