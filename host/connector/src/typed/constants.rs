//! Columns that a file does not hold, since all its rows have one value: those that a table is partitioned by.

use std::sync::Arc;

use anyhow::{Context, Error, Result};
use millrace_checkpoint::stored;
use millrace_data::time::TimeZone;
use millrace_data::{Caster, Column, FieldType};
use serde::{Deserialize, Serialize};

use super::{ColumnsReader, RowGroup, StoredField, TypedFile};
use crate::file::Contents;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Constant {
    pub name: String,
    pub ty: FieldType,
    /// `None` for null.
    pub text: Option<String>,
}

impl Constant {
    pub fn load(saved: &stored::Constant) -> Self {
        Self { name: saved.name.clone(), ty: (&saved.ty).into(), text: saved.text.clone() }
    }

    pub fn store(&self) -> stored::Constant {
        stored::Constant { name: self.name.clone(), ty: (&self.ty).into(), text: self.text.clone() }
    }

    /// With one row.
    fn column(&self, zone: &TimeZone) -> Result<Column> {
        let mut column = Column::default();
        let cast = Caster::new(zone.clone()).push(self.text.as_deref().into(), &self.ty, &mut column);
        cast.map_err(Error::msg).with_context(|| format!("its value of `{}`", self.name))?;
        Ok(column)
    }
}

/// Its fields are those of the file, and then the constants that the file lacks.
pub struct WithConstants {
    file: Arc<dyn TypedFile>,
    constants: Vec<Constant>,
    fields: Vec<StoredField>,
}

impl WithConstants {
    pub fn add_to(file: Arc<dyn TypedFile>, constants: &[Constant]) -> Arc<dyn TypedFile> {
        let is_lacking = |constant: &&Constant| file.fields().iter().all(|field| field.name != constant.name);
        let constants = Vec::from_iter(constants.iter().filter(is_lacking).cloned());
        if constants.is_empty() {
            return file;
        }
        let added = constants.iter().map(|constant| StoredField {
            name: constant.name.clone(),
            ty: constant.ty.clone(),
            is_top: true,
        });
        let fields = file.fields().iter().cloned().chain(added).collect();
        Arc::new(Self { file, constants, fields })
    }
}

impl TypedFile for WithConstants {
    fn fields(&self) -> &[StoredField] {
        &self.fields
    }

    fn row_groups(&self) -> Vec<RowGroup> {
        self.file.row_groups()
    }

    fn range(&self, row_group: u32, field: usize, zone: &TimeZone) -> Option<Column> {
        match field.checked_sub(self.file.fields().len()) {
            Some(index) => Some(self.constants[index].column(zone).ok()?.take(&[0, 0])),
            None => self.file.range(row_group, field, zone),
        }
    }

    fn read(
        &self,
        contents: &Arc<Contents>,
        row_group: Option<u32>,
        fields: &[usize],
        zone: &TimeZone,
    ) -> Result<Box<dyn ColumnsReader>> {
        let mut stored = Vec::new();
        let mut constants = Vec::new();
        for (place, &field) in fields.iter().enumerate() {
            match field.checked_sub(self.file.fields().len()) {
                Some(index) => constants.push((place, self.constants[index].column(zone)?)),
                None => stored.push(field),
            }
        }
        Ok(Box::new(Reader { stored: self.file.read(contents, row_group, &stored, zone)?, constants }))
    }
}

struct Reader {
    stored: Box<dyn ColumnsReader>,
    /// Each with its place among the columns that are read. They ascend.
    constants: Vec<(usize, Column)>,
}

impl ColumnsReader for Reader {
    fn read(&mut self, most_rows: usize) -> Result<(usize, Vec<Column>)> {
        let (rows, mut columns) = self.stored.read(most_rows)?;
        if rows > 0 {
            self.constants.iter().for_each(|(place, value)| columns.insert(*place, value.take(&vec![0; rows])));
        }
        Ok((rows, columns))
    }

    fn share_read(&self) -> f64 {
        self.stored.share_read()
    }
}
