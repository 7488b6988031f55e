//! Avro container files: the only part of the host that knows their library.

mod container;

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::ResolvedSchema;
use avro_types::Types;
use container::{Block, Container};
use millrace_connector::file::{Contents, Cursor};
use millrace_connector::typed::values::{MOST_COLUMN_BYTES, TOO_LARGE, UNFIT};
use millrace_connector::typed::{AVRO, ColumnsReader, RowGroup, StoredField, TypedFile};
use millrace_data::time::{TimeZone, from_clock};
use millrace_data::{Column, Field, FieldType, PreciseTime, Value};
use plugin_shared::datum::Datum;
use plugin_shared::logical::misfit;

const DAMAGED: &str = "it is damaged or cut short";

struct AvroFile {
    types: Arc<Types>,
    fields: Vec<StoredField>,
}

pub fn register() {
    AVRO.register(open);
}

fn open(contents: &Arc<Contents>) -> Result<Arc<dyn TypedFile>> {
    let schema = Container::open(Cursor::new(contents.clone(), 0))?.schema;
    let types = Types::new(&schema, &ResolvedSchema::try_from(&schema)?);
    let mut fields = Vec::new();
    add_fields(&types.fields(), "", &mut fields);
    Ok(Arc::new(AvroFile { fields, types: types.into() }))
}

fn add_fields(members: &[Field], prefix: &str, fields: &mut Vec<StoredField>) {
    for member in members {
        let name = format!("{prefix}{}", member.name);
        fields.push(StoredField { name: name.clone(), ty: member.ty.clone(), is_top: prefix.is_empty() });
        if let FieldType::Struct(inner) = &member.ty {
            add_fields(inner, &format!("{name}."), fields);
        }
    }
}

impl TypedFile for AvroFile {
    fn fields(&self) -> &[StoredField] {
        &self.fields
    }

    fn row_groups(&self) -> Vec<RowGroup> {
        Vec::new()
    }

    fn read(
        &self,
        contents: &Arc<Contents>,
        _: Option<u32>,
        fields: &[usize],
        zone: &TimeZone,
    ) -> Result<Box<dyn ColumnsReader>> {
        let cursor = Cursor::new(contents.clone(), 0);
        Ok(Box::new(Records {
            container: Container::open(cursor.clone())?,
            block: Block::default(),
            cursor,
            contents: contents.clone(),
            types: self.types.clone(),
            fields: fields
                .iter()
                .map(|&field| Field::new(&self.fields[field].name, self.fields[field].ty.clone()))
                .collect(),
            zone: zone.clone(),
        }))
    }
}

struct Records {
    container: Container,
    block: Block,
    cursor: Cursor,
    contents: Arc<Contents>,
    types: Arc<Types>,
    /// Each is named by its path.
    fields: Vec<Field>,
    zone: TimeZone,
}

impl ColumnsReader for Records {
    fn read(&mut self, most_rows: usize) -> Result<(usize, Vec<Column>)> {
        let (mut rows, mut columns) = (0, vec![Column::default(); self.fields.len()]);
        let reader = GenericDatumReader::builder(&self.types.root).build()?;
        while rows < most_rows {
            if self.block.records == 0 {
                ensure!(self.block.data.position() == self.block.data.get_ref().len() as u64, DAMAGED);
                let Some(block) = self.container.next_block().context(DAMAGED)? else { break };
                self.block = block;
                continue;
            }
            self.block.records -= 1;
            let mut record = self
                .types
                .record(reader.read_value(&mut self.block.data).context(DAMAGED)?)
                .map_err(|cause| anyhow!("{cause}"))?;
            record.resolve_clocks(&|clock| PreciseTime { time: from_clock(clock.time, &self.zone), ..clock });
            for (field, column) in self.fields.iter().zip(&mut columns) {
                match record.at(&field.name).unwrap_or(&Datum::NULL).flat().get() {
                    decimal @ Value::Decimal(_) if misfit(decimal, &field.ty).is_some() => column.push(UNFIT),
                    value => column.push(value),
                }
                ensure!(column.size() <= MOST_COLUMN_BYTES, TOO_LARGE);
            }
            rows += 1;
        }
        Ok((rows, columns))
    }

    fn share_read(&self) -> f64 {
        self.cursor.offset() as f64 / self.contents.length().unwrap_or(1).max(1) as f64
    }
}
