//! What a node lets a job do.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use millrace_checkpoint::stored::Manifest;
use millrace_connector::Target;
use millrace_connector::postgres::Database;
use millrace_data::time::Duration;
use millrace_plan::logical::{InputKind, Operation};
use millrace_plan::resume::StartPoint;
use millrace_plan::{LogicalPlan, Options};
use millrace_plugin::{Origin, size};
use millrace_remote::s3;
use serde::{Deserialize, Serialize};

#[derive(clap::Args, Clone, Serialize, Deserialize)]
#[command(next_help_heading = "What jobs may use")]
pub struct Policy {
    /// Jobs reach only the paths under this folder
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub root: PathBuf,

    /// Jobs may let their plugins read under this folder; repeatable
    #[arg(long, value_name = "DIR")]
    allow_read: Vec<PathBuf>,

    /// Jobs may let their plugins read and write under this folder; repeatable
    #[arg(long, value_name = "DIR")]
    allow_write: Vec<PathBuf>,

    /// Jobs may let their plugins see this environment variable; repeatable
    #[arg(long, value_name = "NAME")]
    allow_env: Vec<String>,

    /// Jobs may connect to this address, from their plugins, or as a Kafka broker or a database; repeatable
    #[arg(long, value_name = "HOST:PORT")]
    allow_net: Vec<String>,

    /// Jobs may let their plugins send HTTP requests to this origin; repeatable
    #[arg(long, value_name = "ORIGIN")]
    allow_http: Vec<Origin>,

    /// Submitted jobs may use this S3 bucket, with this node's credentials; repeatable
    #[arg(long, value_name = "BUCKET")]
    allow_s3: Vec<String>,

    /// The most jobs that run here at once
    #[arg(long, value_name = "N", default_value_t = 64)]
    pub max_jobs: usize,

    /// The librdkafka properties with which this node reads and writes topics, in place of a job's
    #[arg(long, value_name = "FILE")]
    kafka_config: Option<PathBuf>,

    /// The most memory that a job may give an instance of a plugin
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "1GiB")]
    plugin_memory: u64,

    /// The most time that a job may give a call to a plugin
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    plugin_timeout: Duration,

    /// The most memory that a job's state may take here [default: half the memory]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_state: Option<u64>,

    /// Where the rest of it goes, whatever the job says [default: the user's cache folder]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,

    /// The most disk that a job's state may take here [default: nine tenths of the free space]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_disk: Option<u64>,
}

/// Whether a path, which need not exist yet, is under a folder once links are followed.
fn is_under(path: &Path, folder: &Path) -> Result<bool> {
    let path = std::path::absolute(path)?;
    let existing =
        path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok()).context("no part of the path exists")?;
    let goes_up = path.strip_prefix(existing)?.components().any(|part| part == Component::ParentDir);
    let folder = folder.canonicalize().with_context(|| format!("cannot find {}", folder.display()))?;
    Ok(!goes_up && existing.canonicalize().is_ok_and(|real| real.starts_with(folder)))
}

impl Policy {
    /// With paths that mean the same in any working folder.
    pub fn anchored(mut self) -> Result<Self> {
        ensure!(self.root.is_dir(), "--root {} is not a folder", self.root.display());
        let folders = self.allow_read.iter_mut().chain(&mut self.allow_write).chain([&mut self.root]);
        for path in folders.chain(&mut self.kafka_config) {
            *path = std::path::absolute(&path)?;
        }
        Ok(self)
    }

    /// A path or an S3 address of a submitted job. Returns it with a relative path made to start from the root.
    pub fn admit_store(&self, place: &Path) -> Result<PathBuf> {
        ensure!(place.components().all(|part| part.as_os_str() != ".millrace"), "`.millrace` is the node's own");
        let Some(address) = place.to_str().filter(|text| s3::is_address(text)) else {
            return self.require_under_root(&self.root.join(place)).map(|()| self.root.join(place));
        };
        let bucket = s3::Address::parse(address)?.bucket;
        ensure!(
            self.allow_s3.contains(&bucket),
            "it may not use the bucket {bucket}; start it with --allow-s3 {bucket}"
        );
        Ok(place.into())
    }

    fn admit_place(&self, place: impl AsRef<Path>) -> Result<()> {
        self.admit_store(place.as_ref()).map(drop)
    }

    fn require_servers(&self, servers: &str) -> Result<()> {
        match servers.split(',').find(|server| !self.allow_net.iter().any(|allowed| allowed == server)) {
            Some(server) => bail!("it may not reach {server}; start it with --allow-net {server}"),
            None => Ok(()),
        }
    }

    fn admit_database(&self, database: &Database) -> Result<()> {
        self.require_servers(&database.servers().context(
            "write the database's HOST:PORT out, and give no `passfile`, `sslrootcert`, `sslcert` or `sslkey`",
        )?)
    }

    fn admit_input(&self, input: &InputKind) -> Result<()> {
        match input {
            InputKind::Database { table, .. } => self.admit_database(table),
            other => other.paths().iter().try_for_each(|path| self.admit_place(path)),
        }
    }

    fn admit_target(&self, target: &Target) -> Result<()> {
        match target {
            Target::Stdout => bail!("a submitted job has no standard output; give each result an --output"),
            Target::Nowhere => Ok(()),
            Target::Files(files) => self.admit_place(files.path()),
            Target::FileSet(set) => self.admit_place(&set.address),
            Target::Topic(topic) => self.require_servers(&topic.brokers),
            Target::Database(database) => self.admit_database(database),
            Target::Webhook(webhook) => {
                if let Some(name) =
                    webhook.variables().find(|name| !self.allow_env.iter().any(|allowed| allowed == name))
                {
                    bail!("it does not grant {name}; start it with --allow-env {name}");
                }
                webhook
                    .headers
                    .iter()
                    .filter_map(|header| header.strip_prefix('@'))
                    .try_for_each(|file| self.admit_place(file))?;
                self.require_origin_of(&webhook.to_string())
            }
            Target::Plugin { .. } => Ok(()),
        }
    }

    /// Refuses unless the store that it has at that place is the one in which this lease has been taken.
    pub fn require_store(&self, place: &Path, lease: u64) -> Result<()> {
        let store = self.admit_store(place)?;
        let seen = millrace_checkpoint::SharedStore::open(&store)?.lease();
        ensure!(
            seen.as_ref().is_ok_and(|&seen| seen >= lease),
            "it does not see the job's store at {}{}; give it the folder that the others share, as its --root",
            store.display(),
            seen.err().map_or(String::new(), |cause| format!(" ({cause})"))
        );
        Ok(())
    }

    /// For a submitted job, all of whose inputs and outputs are reached from nodes.
    pub fn admit_whole(&self, job: &mut LogicalPlan) -> Result<()> {
        if self.kafka_config.as_ref().is_some_and(|file| self.require_under_root(file).is_ok()) {
            bail!("its --kafka-config is under its --root, where a job could read or replace it; move it");
        }
        let Options { rejects, stats, checkpoint, .. } = &job.options;
        [rejects, stats, checkpoint].into_iter().flatten().try_for_each(|path| self.admit_place(path))?;
        for node in &job.nodes {
            match &node.operation {
                Operation::Read(read) | Operation::Table(read) => {
                    read.inputs.iter().try_for_each(|input| self.admit_input(&input.kind))?
                }
                Operation::Write(write) => {
                    self.admit_target(&write.target)?;
                    write.kafka.registry.iter().try_for_each(|url| self.require_origin_of(url))?;
                }
                _ => {}
            }
        }
        job.options.shared_input = true;
        job.options.lease.get_or_insert(0);
        self.apply(job)
    }

    /// A checkpoint names outputs that the job may no longer have, and anyone who can write to the store can add some.
    pub fn admit_checkpoint(&self, saved: &mut Manifest) -> Result<()> {
        saved.job.working_folder = self.root.to_string_lossy().into();
        for output in saved.outputs.iter_mut().filter(|output| !Target::is_plugin(&output.address)) {
            self.admit_target(&Target::parse(&output.address, None)?)
                .context("the checkpoint has an output that the node refuses")?;
            output.transactions.iter_mut().for_each(|topic| topic.properties = self.kafka_config.clone());
        }
        Ok(())
    }

    /// A checkpoint may name any file as a split.
    pub fn admit_splits(&self, start: &StartPoint) -> Result<()> {
        let mut paths = start.splits.iter().filter_map(|progress| progress.split.kind.location()?.path());
        paths.try_for_each(|path| self.require_under_root(path))
    }

    pub fn require_under_root(&self, path: &Path) -> Result<()> {
        ensure!(is_under(path, &self.root)?, "{} is outside the node's --root", path.display());
        Ok(())
    }

    /// Kafka's properties can name programs to run, so a job may not choose them.
    fn apply_to_topics(&self, operation: &mut Operation, reads_topics: bool) -> Result<()> {
        match operation {
            Operation::Write(write) => write.kafka.properties = self.kafka_config.clone(),
            Operation::Read(read) => {
                for input in &mut read.inputs {
                    let InputKind::Topic(subscription) = &mut input.kind else { continue };
                    subscription.properties = self.kafka_config.clone();
                    if reads_topics {
                        subscription.registry.iter().try_for_each(|url| self.require_origin_of(url))?;
                        self.require_servers(&subscription.topic.brokers)?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn require_origin_of(&self, url: &str) -> Result<()> {
        let origin = url::Url::parse(url)?.origin().ascii_serialization();
        ensure!(
            self.allow_http.contains(&origin.parse()?),
            "it does not grant {origin}; start it with --allow-http {origin}"
        );
        Ok(())
    }

    /// Refuses the grants and limits that go beyond this node's, and caps the job's state.
    pub fn apply(&self, LogicalPlan { nodes, options, .. }: &mut LogicalPlan) -> Result<()> {
        nodes.iter_mut().try_for_each(|node| self.apply_to_topics(&mut node.operation, options.shared_input))?;
        let plugins = &options.plugins;
        let readable = [&self.allow_read[..], &self.allow_write].concat();
        for (flag, grants, allowed) in
            [("read", &plugins.allow_read, &readable), ("write", &plugins.allow_write, &self.allow_write)]
        {
            for (_, folder) in grants {
                let path = if options.lease.is_some() { self.root.join(folder) } else { folder.into() };
                self.require_under_root(&path)?;
                let is_allowed = allowed.iter().any(|allowed| is_under(&path, allowed).unwrap_or(false));
                ensure!(is_allowed, "it does not grant {folder}; start it with --allow-{flag} {folder}");
            }
        }
        for (flag, grants, allowed) in
            [("env", &plugins.allow_env, &self.allow_env), ("net", &plugins.allow_net, &self.allow_net)]
        {
            for (_, what) in grants {
                ensure!(allowed.contains(what), "it does not grant {what}; start it with --allow-{flag} {what}");
            }
        }
        plugins.allow_http.iter().try_for_each(|(_, origin)| self.require_origin_of(origin))?;
        ensure!(plugins.plugin_memory <= self.plugin_memory, "its --plugin-memory is {}", ByteSize(self.plugin_memory));
        ensure!(plugins.plugin_timeout <= self.plugin_timeout, "its --plugin-timeout is {}", self.plugin_timeout);
        let most = self.max_state.unwrap_or_else(Options::default_max_state);
        options.max_state = Some(options.max_state.map_or(most, |asked| asked.min(most)));
        options.max_disk = options.max_disk.into_iter().chain(self.max_disk).min();
        options.state_dir.clone_from(&self.state_dir);
        Ok(())
    }
}
