//! The plugins of a job, each loaded once and given its options and grants.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use millrace_data::time::TimeZone;
use millrace_remote::artifact::{self, Digest};
use serde::{Deserialize, Serialize};

use super::{Code, Configured, Grants, Plugin, PluginOptions, Role, Settings};

/// The options that one step of a job gives to its plugins.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StepOptions {
    pub step: String,
    pub values: Vec<(String, String)>,
}

/// One `--set PLUGIN.OPTION=VALUE`.
struct SetFlag {
    plugin: String,
    option: String,
    value: String,
}

pub struct PluginRegistry {
    options: PluginOptions,
    pub zone: TimeZone,
    sets: Vec<SetFlag>,
    /// The code of the plugins that are not bundled. On a node, it comes from the submitter.
    pub files: BTreeMap<String, Code>,
    /// What the addresses gave when the job began, which is insisted on. Each is under the digest of its address.
    pub saved_digests: BTreeMap<String, Digest>,
    /// The same for those that have been fetched since.
    pub digests: BTreeMap<String, Digest>,
    /// Whether plugins may be read from this machine's files, or fetched.
    pub may_read: bool,
    loaded: BTreeMap<String, Arc<Plugin>>,
    /// Each plugin that has a role, with its step's name.
    used: Vec<(String, Arc<Plugin>)>,
}

impl PluginRegistry {
    pub fn new(options: &PluginOptions, zone: TimeZone) -> Result<Self> {
        let parse = |text: &String| {
            let parts = text.split_once('=').and_then(|(name, value)| Some((name.rsplit_once('.')?, value)));
            let ((plugin, option), value) =
                parts.with_context(|| format!("--set takes PLUGIN.OPTION=VALUE, not `{text}`"))?;
            Ok(SetFlag { plugin: plugin.into(), option: option.into(), value: value.into() })
        };
        let sets = options.set.iter().map(parse).collect::<Result<_>>()?;
        Ok(Self {
            options: options.clone(),
            zone,
            sets,
            files: BTreeMap::new(),
            saved_digests: BTreeMap::new(),
            digests: BTreeMap::new(),
            may_read: true,
            loaded: BTreeMap::new(),
            used: Vec::new(),
        })
    }

    pub fn load(&mut self, origin: &str) -> Result<Arc<Plugin>> {
        if !self.loaded.contains_key(origin) {
            ensure!(
                self.may_read || self.files.contains_key(origin) || Code::is_bundled(origin),
                "plugin {origin} did not come with the job"
            );
            let code = self.files.remove(origin).map_or_else(|| self.read(origin), Ok)?;
            self.loaded.insert(origin.into(), Arc::new(Plugin::load(&code, self.options.limits())?));
            if !Code::is_bundled(origin) {
                self.files.insert(origin.into(), code);
            }
        }
        Ok(self.loaded[origin].clone())
    }

    fn read(&mut self, origin: &str) -> Result<Code> {
        if !artifact::is_address(origin) {
            return Code::read(origin);
        }
        // An address may hold a token.
        let place = Digest::of(origin.as_bytes()).to_string();
        let (code, digest) = Code::fetch(origin, self.saved_digests.get(&place).copied())?;
        self.digests.insert(place, digest);
        Ok(code)
    }

    /// The options given for a plugin in a step, those of the command line last.
    pub fn given(&self, plugin: &Plugin, step: &StepOptions) -> Vec<(String, String)> {
        let in_file = step.values.iter().cloned();
        let sets = self.sets.iter().filter(|set| plugin.answers_to(&set.plugin));
        in_file.chain(sets.map(|set| (set.option.clone(), set.value.clone()))).collect()
    }

    /// Those of them that count: `--set` overrides the job file, also where an option takes several values.
    pub fn chosen(&self, plugin: &Plugin, step: &StepOptions) -> Vec<(String, String)> {
        let mut given = self.given(plugin, step);
        let sets = given.split_off(step.values.len());
        given.retain(|(option, _)| sets.iter().all(|(set, _)| set != option));
        [given, sets].concat()
    }

    pub fn configure(&mut self, origin: &str, role: Role, step: &StepOptions) -> Result<Configured> {
        let plugin = self.load(origin)?;
        // A mistyped option is named first, since its plugin may fail for the lack of it.
        for set in self.sets.iter().filter(|set| plugin.answers_to(&set.plugin)) {
            require_option(&set.option, &[&plugin])?;
        }
        if !self.used.iter().any(|(name, used)| *name == step.step && Arc::ptr_eq(used, &plugin)) {
            self.used.push((step.step.clone(), plugin.clone()));
        }
        self.with_options(&plugin, role, &self.chosen(&plugin, step))
    }

    /// A plugin with just these options, whatever the job gives it.
    pub fn with_defaults(&mut self, origin: &str, role: Role, given: &[(String, String)]) -> Result<Configured> {
        let plugin = self.load(origin)?;
        self.with_options(&plugin, role, given)
    }

    fn with_options(&self, plugin: &Arc<Plugin>, role: Role, given: &[(String, String)]) -> Result<Configured> {
        let description =
            plugin.roles.get(&role).with_context(|| format!("plugin {} is not a {role}", plugin.origin))?;
        let mut grants = Grants::default();
        let granted = |grants: &[(String, String)]| {
            Vec::from_iter(grants.iter().filter(|(name, _)| plugin.answers_to(name)).map(|(_, what)| what.clone()))
        };
        granted(&self.options.allow_read).iter().try_for_each(|folder| grants.allow_folder(folder.as_ref(), false))?;
        granted(&self.options.allow_write).iter().try_for_each(|folder| grants.allow_folder(folder.as_ref(), true))?;
        if let Some(folder) = &self.options.job_folder {
            grants.name_folders_from(folder);
        }
        granted(&self.options.allow_net).iter().try_for_each(|address| grants.allow_address(address))?;
        granted(&self.options.allow_env).iter().for_each(|name| grants.allow_variable(name));
        granted(&self.options.allow_http).iter().try_for_each(|origin| grants.allow_origin(origin))?;
        let settings = Settings::new(description, given, &self.zone)?;
        Ok(Configured {
            plugin: plugin.clone(),
            role,
            name: description.name.clone(),
            settings,
            limits: self.options.limits(),
            grants,
        })
    }

    fn grantees(&self) -> impl Iterator<Item = &String> {
        let PluginOptions { allow_read, allow_write, allow_env, allow_net, allow_http, .. } = &self.options;
        [allow_read, allow_write, allow_env, allow_net, allow_http].into_iter().flatten().map(|(name, _)| name)
    }

    /// A plugin chooses its own name, and must not get another's grant by it.
    pub fn require_clear_grants(&self) -> Result<()> {
        for name in self.grantees() {
            let mut origins =
                self.loaded.iter().filter(|(_, plugin)| plugin.answers_to(name)).map(|(origin, _)| origin);
            if let (Some(one), Some(other)) = (origins.next(), origins.next()) {
                bail!("two plugins answer to `{name}`: {one} and {other}; rename a file, and grant by its name");
            }
        }
        Ok(())
    }

    /// Checks that every `--set` and grant has found its plugin.
    pub fn require_flags_used(&self) -> Result<()> {
        for name in self.sets.iter().map(|set| &set.plugin).chain(self.grantees()) {
            if !self.used.iter().any(|(_, plugin)| plugin.answers_to(name)) {
                let names = self
                    .used
                    .iter()
                    .flat_map(|(_, plugin)| plugin.roles.values().take(1))
                    .map(|role| role.name.as_str());
                bail!("this job has no plugin `{name}`; its plugins are: {}", Vec::from_iter(names).join(", "));
            }
        }
        Ok(())
    }

    /// Checks that each of a step's options belongs to one of its plugins.
    pub fn require_options_used(&self, step: &StepOptions) -> Result<()> {
        let plugins = Vec::from_iter(self.used.iter().filter(|(name, _)| *name == step.step).map(|(_, used)| &**used));
        step.values.iter().try_for_each(|(option, _)| require_option(option, &plugins))
    }
}

fn require_option(option: &str, plugins: &[&Plugin]) -> Result<()> {
    let roles = || plugins.iter().flat_map(|plugin| plugin.roles.values());
    let known: Vec<&str> = roles().flat_map(|role| &role.options).map(|spec| spec.name.as_str()).collect();
    let owner = roles().next().map_or("the step".into(), |role| format!("plugin `{}`", role.name));
    ensure!(!known.is_empty(), "{owner} has no option `{option}`, nor any other");
    ensure!(known.contains(&option), "{owner} has no option `{option}`; the options are: {}", known.join(", "));
    Ok(())
}
