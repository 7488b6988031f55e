//! Finds a reading step's extractor and fields: in its inputs, in a checkpoint, or in the submitter's catalog.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, ensure};
use millrace_checkpoint::stored;
use millrace_connector::typed::TypedFormat;
use millrace_connector::{kafka, postgres};
use millrace_data::{Field, FieldType, Wanted, common_type};
use millrace_operator::PathFields;
use millrace_plugin::{Configured, Extractor, Role};
use millrace_remote::s3;

use super::Planner;
use crate::catalog::{Listing, ReadSchema};
use crate::logical;
use crate::needs::Need;

/// One look at a step's inputs.
pub struct Discovery<'a> {
    pub read: &'a logical::Read,
    pub listing: &'a Listing<'a>,
    pub extractor: Option<&'a Configured>,
    pub saved: Option<&'a stored::Read>,
    /// Whether to wait for input that has yet to come.
    pub may_wait: bool,
}

impl Planner<'_> {
    /// With the step's options. Typed files need none.
    pub(super) fn extractor(&mut self, origin: &str) -> Result<Option<Configured>> {
        if TypedFormat::named(origin).is_some() || origin == postgres::TYPED_ROWS {
            return Ok(None);
        }
        // A table that is given beside its step's input does not take the options that were meant for that.
        if self.node().key == "lookup" && self.plan.catalog.reads.values().any(|known| known.extractor == origin) {
            return self.registry.with_defaults(origin, Role::Extractor, &[]).map(Some);
        }
        self.registry.configure(origin, Role::Extractor, &self.step().plugin_options()).map(Some)
    }

    /// The plugin or the format to read with.
    pub(super) fn extractor_origin(
        &self,
        read: &logical::Read,
        listing: &Listing,
        saved: Option<&stored::Read>,
    ) -> Result<String> {
        let origin = match (&read.extractor, listing.default_extractor()) {
            (Some(named), _) => named.clone(),
            (None, found) => match saved.and_then(|saved| saved.extractor.clone()) {
                Some(before) if found.is_err() || listing.paths().next().is_none() => before,
                _ => found?,
            },
        };
        ensure!(
            TypedFormat::named(&origin).is_none() || !read.inputs.iter().any(follows_files),
            "{}: Parquet, Arrow and Avro files are read only at rest, or followed in S3",
            self.step().at("follow")
        );
        Ok(origin)
    }
}

impl Discovery<'_> {
    /// All but the types of the columns.
    pub fn schema(&self, origin: String, needed: &Need) -> Result<ReadSchema> {
        let mut needed = with_time(needed, self.read);
        // Where a `*` reaches an output, a field that it lacks must be noticed.
        needed.all |= !self.read.starred.is_empty() && self.read.starred.iter().all(|name| needed.names(name));
        // Schemas say which fields are times.
        let needs_sample = needed.all || self.read.subscriptions().any(|topic| topic.registry.is_some());
        let sample = match self.saved {
            Some(saved) if !saved.sample.is_empty() || !needs_sample => saved.sample.clone(),
            _ if needs_sample => self.listing.sample(self.waits(needed.all))?,
            _ => Vec::new(),
        };
        let path_fields = self.path_fields(&needed, &sample)?;
        let mut wanted = wanted(&needed.without(|name| path_fields.contains(name)), self.read);
        let named = wanted.fields.len();
        wanted.may_lack = self.listing.may_vary() || self.saved.is_some();
        let (mut fields, has_start) = self.fields(&wanted, &sample)?;
        let listed = self.read.listed.clone().or_else(|| self.saved?.listed.clone());
        let mut newer_fields = Vec::new();
        if let Some(saved) = self.saved {
            newer_fields.extend(fields.iter().map(|field| field.name.clone()));
            fields = with_saved(fields, &wanted, saved, listed.as_ref());
            newer_fields.retain(|name| fields.iter().all(|field| field.name != *name));
            // What is there in the place of an empty input is no field of it.
            newer_fields.retain(|_| has_start);
        }
        let names = BTreeSet::from_iter(fields.iter().map(|field| field.name.as_str()));
        if wanted.may_lack
            && self.saved.is_none()
            && !(has_start && wanted.fields.iter().all(|field| names.contains(field.name.as_str())))
        {
            // No file has been seen to have them all, so the first that lacks one is wrong, and the extractor says why.
            wanted.may_lack = false;
            fields = self.fields(&wanted, &sample)?.0;
        }
        if wanted.all {
            let named = BTreeSet::from_iter(wanted.fields.iter().map(|field| field.name.clone()));
            let untyped = |field: &&Field| field.ty == FieldType::Any && !named.contains(&field.name);
            wanted.fields.extend(fields.iter().filter(untyped).cloned());
        }
        // An upsert need not say that it is no deletion.
        if let Some(changes) = &self.read.changes
            && wanted.fields.iter().all(|field| field.name != changes.weight_field())
        {
            wanted.fields.push(Field::new(changes.weight_field(), FieldType::Any));
            wanted.may_lack = true;
        }
        Ok(ReadSchema {
            extractor: origin,
            wanted,
            fields,
            named,
            path_fields,
            listed,
            newer_fields,
            columns: Vec::new(),
            sample,
            has_start,
        })
    }

    fn waits(&self, wants_all: bool) -> bool {
        self.may_wait && wants_all && self.saved.is_none()
    }

    /// The fields of some files, united by name. Also answers whether there was any file to look at.
    fn fields(&self, wanted: &Wanted, sample: &[u8]) -> Result<(Vec<Field>, bool)> {
        let mut extractor = Extractor::new(self.extractor, wanted);
        let starts = self.listing.starts(&mut extractor, 0, self.waits(wanted.all))?;
        if starts.is_empty() {
            let head = extractor.read_head("", sample, true)?.context("the input has no start")?;
            return Ok((head.layout.schema.clone(), false));
        }
        let mut fields: Vec<Field> = Vec::new();
        let mut places: HashMap<String, usize> = HashMap::new();
        for (nth, start) in starts.iter().enumerate() {
            for field in &start.head.layout.schema {
                // Files may spell a name in other letter cases, but one file's own names are all different.
                let is_own = |&&place: &&usize| {
                    fields[place].name == field.name || nth > 0 && !start.head.layout.schema.contains(&fields[place])
                };
                match places.get(&field.name).or_else(|| places.get(&field.name.to_lowercase())).filter(is_own) {
                    Some(&place) => fields[place].ty = common_type(&fields[place].ty, &field.ty),
                    None => {
                        places.entry(field.name.to_lowercase()).or_insert(fields.len());
                        places.insert(field.name.clone(), fields.len());
                        fields.push(field.clone());
                    }
                }
            }
        }
        Ok((fields, true))
    }

    /// Those that the job needs of the files' paths, unless the files have fields of those names themselves.
    fn path_fields(&self, needed: &Need, sample: &[u8]) -> Result<Vec<String>> {
        let mut names: Vec<String> = Vec::new();
        for path in self.listing.paths() {
            for (name, _) in PathFields::of_folders(&path) {
                if !names.iter().any(|known| known == name) && (needed.all || needed.names(name)) {
                    names.push(name.into());
                }
            }
        }
        let reads_files = self.read.inputs.iter().all(|input| !input.kind.paths().is_empty());
        if needed.names(PathFields::FILENAME) && reads_files && !self.listing.has_pipe() {
            names.push(PathFields::FILENAME.into());
        }
        if let Some(saved) = self.saved {
            names.retain(|name| saved.fields.iter().all(|field| field.name != *name));
            let is_needed = |name: &&String| needed.all || needed.names(name);
            let before = Vec::from_iter(
                saved.path_fields.iter().filter(is_needed).filter(|name| !names.contains(name)).cloned(),
            );
            names.extend(before);
        }
        if !names.is_empty() {
            let all = Wanted { fields: Vec::new(), all: true, may_lack: true };
            // Whatever is wrong with the files is told when they are asked for the job's own fields.
            let (own, _) = self.fields(&all, sample).unwrap_or_default();
            names.retain(|name| own.iter().all(|field| !field.name.eq_ignore_ascii_case(name)));
        }
        Ok(names)
    }
}

/// A file may be seen while it is half written, unlike an object.
fn follows_files(input: &logical::Input) -> bool {
    matches!(&input.kind, logical::InputKind::Files { paths, follow: true, .. } if !paths.iter().all(|path| s3::is_address(path)))
}

pub fn with_time(needed: &Need, read: &logical::Read) -> Need {
    let mut need = needed.clone();
    if let Some(field) = &read.time.field {
        need.add(field);
    }
    if need.all {
        read.declared.iter().for_each(|(name, _)| need.add(name));
    }
    need
}

/// What the extractor is asked for. It depends on what is declared of a field, and never on what is done with it.
fn wanted(needed: &Need, read: &logical::Read) -> Wanted {
    let needed = read.unnest.as_ref().map_or_else(|| needed.clone(), |unnest| needed.before_unnest(unnest));
    let is_elsewhere = |name: &&String| {
        read.has_message_fields() && kafka::fields::named(name).is_some()
            || read.time.stamp.is_some_and(|stamp| stamp.field() == *name)
    };
    let field = |name: &String| match (read.time.field.as_ref() == Some(name), read.type_of(name)) {
        (true, _) if !read.time.keeps_type => Field::time(name),
        (_, Some(declared)) => Field::new(name, asked_for(declared)),
        (_, None) => Field::new(name, FieldType::Any),
    };
    let fields = needed.fields().filter(|name| !is_elsewhere(name)).map(field).collect();
    Wanted { fields, all: needed.all, may_lack: false }
}

/// How the values of a type that is fixed are best extracted.
pub fn asked_for(ty: &FieldType) -> FieldType {
    match ty {
        FieldType::Whole | FieldType::Float | FieldType::Number | FieldType::Interval => FieldType::Number,
        FieldType::Time | FieldType::Date => FieldType::Time,
        FieldType::Any | FieldType::Null => FieldType::Any,
        // Only as text does a decimal keep all its digits.
        _ => FieldType::Text,
    }
}

/// The fields of the first run, whatever the files now hold, and after them any that the job has come to name.
fn with_saved(
    mut found: Vec<Field>,
    wanted: &Wanted,
    saved: &stored::Read,
    listed: Option<&Vec<String>>,
) -> Vec<Field> {
    let is_named = |name: &String| wanted.fields.iter().any(|named| named.name == *name);
    let gone = |name: &String| match saved.fields.iter().find(|before| before.name == *name) {
        Some(before) => Field { ty: FieldType::Any, ..before.into() },
        None => Field::new(name, FieldType::Any),
    };
    let saved_names = Vec::from_iter(saved.fields.iter().map(|field| field.name.clone()));
    let had_all = saved.wanted.as_ref().is_none_or(|before| before.all);
    let Some(all_names) = listed.or(had_all.then_some(&saved_names)) else {
        // A name with a dot may be a path, which `*` does not stand for.
        let is_wanted = |name: &&String| is_named(name) || wanted.all && !name.contains('.');
        let missing =
            saved_names.iter().filter(is_wanted).filter(|name| found.iter().all(|field| field.name != **name));
        found.extend(Vec::from_iter(missing.map(gone)));
        return found;
    };
    let mut fields = Vec::new();
    for name in all_names.iter().filter(|name| wanted.all || is_named(name)) {
        let now = found.iter().position(|field| field.name == *name).map(|index| found.remove(index));
        fields.push(now.unwrap_or_else(|| gone(name)));
    }
    fields.extend(found.into_iter().filter(|field| !wanted.all || is_named(&field.name)));
    fields
}
