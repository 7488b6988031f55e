//! What the server says of a table, and whether that can be followed without harm to its owner.

use anyhow::{Context, Result, anyhow, ensure};
use millrace_data::FieldType;
use millrace_remote::Failure;
use tokio_postgres::types::Type;

use super::values::field_type;
use crate::connect::Connection;
use crate::table::{quoted, quoted_table};

/// How the slots and the publication of a table start.
pub const PREFIX: &str = "millrace_";

const TABLE: &str = "
    SELECT oid, relkind = 'r' AND relpersistence = 'p', relreplident = 'f', row_security_active(oid),
           has_table_privilege(oid, 'SELECT'),
           pg_has_role(relowner, 'USAGE') AND has_database_privilege(current_database(), 'CREATE'),
           array(SELECT attname::text FROM pg_index JOIN pg_attribute ON attrelid = indrelid
                 WHERE indrelid = pg_class.oid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])
                   AND indimmediate AND indisvalid AND relreplident <> 'n'
                   AND CASE relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END ORDER BY attnum)
    FROM pg_class WHERE oid = to_regclass($1)";

/// A domain is followed down to its base type, in an array too.
const COLUMNS: &str = "
    SELECT attname::text, atttypid, atttypmod, attgenerated <> '', base.name, base.modifier, base.is_array
    FROM pg_attribute, LATERAL (
        WITH RECURSIVE chain (oid, modifier, is_array, depth) AS (
            SELECT atttypid, atttypmod, false, 0
            UNION ALL
            SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, greatest(modifier, typtypmod),
                   is_array OR typtype <> 'd', depth + 1
            FROM chain JOIN pg_type USING (oid) WHERE typtype = 'd' OR typinput = 'array_in'::regproc AND typdelim = ',')
        SELECT typname::text AS name, modifier, is_array FROM chain JOIN pg_type USING (oid) ORDER BY depth DESC LIMIT 1) base
    WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

/// Those that have every change to every row and column. Before version 15, none can leave some out.
const PUBLICATIONS: &str = "
    SELECT pubname::text FROM pg_publication JOIN pg_publication_tables t USING (pubname)
    WHERE (schemaname, tablename) = (SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
                                     WHERE pg_class.oid = $1)
      AND pubinsert AND pubupdate AND pubdelete AND pubtruncate
      AND NOT EXISTS (SELECT FROM pg_publication_rel r WHERE prpubid = pg_publication.oid AND prrelid = $1
                      AND coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL)
    ORDER BY puballtables, pubname";

const SERVER: &str = "
    SELECT current_setting('wal_level'), current_user::text, pg_is_in_recovery(),
           EXISTS (SELECT FROM pg_roles WHERE rolname = current_user AND (rolreplication OR rolsuper)
                   OR rolname = 'rds_replication' AND pg_has_role(oid, 'MEMBER'))";

pub struct SourceColumn {
    pub name: String,
    pub ty: FieldType,
    /// As the log names its type.
    pub type_id: u32,
    pub modifier: i32,
    /// The log does not have it.
    pub is_generated: bool,
}

pub struct SourceTable {
    pub id: u32,
    /// Quoted.
    pub name: String,
    pub columns: Vec<SourceColumn>,
    /// The columns by which the log tells a row. There are none if it has to by all of them.
    pub key: Vec<String>,
    is_plain: bool,
    logs_whole_rows: bool,
    hides_rows: bool,
    may_publish: bool,
}

impl SourceTable {
    pub fn find(connection: &Connection, name: &str) -> Result<Self, Failure> {
        let name = quoted_table(name)?;
        let found = connection.query(TABLE, &[(&name, Type::TEXT)])?;
        let table = found
            .first()
            .with_context(|| format!("there is no table {name}; one in another schema is named SCHEMA.TABLE"))?;
        if !table.get::<_, bool>(4) {
            return Err(anyhow!("the user may not read it; GRANT SELECT ON {name}").into());
        }
        let id: u32 = table.get(0);
        let column = |row: tokio_postgres::Row| SourceColumn {
            name: row.get(0),
            type_id: row.get(1),
            modifier: row.get(2),
            is_generated: row.get(3),
            ty: field_type(row.get(4), row.get(5), row.get(6)),
        };
        Ok(Self {
            columns: connection.query(COLUMNS, &[(&id, Type::OID)])?.into_iter().map(column).collect(),
            id,
            name,
            is_plain: table.get(1),
            logs_whole_rows: table.get(2),
            hides_rows: table.get(3),
            may_publish: table.get(5),
            key: table.get(6),
        })
    }

    /// The name of its own publication, and what its slots' names start with.
    pub fn own_name(&self) -> String {
        format!("{PREFIX}{}", self.id)
    }

    pub fn publications(&self, connection: &Connection) -> Result<Vec<String>, Failure> {
        Ok(connection.query(PUBLICATIONS, &[(&self.id, Type::OID)])?.iter().map(|row| row.get(0)).collect())
    }

    pub fn publishing(&self) -> Result<String> {
        Ok(format!("CREATE PUBLICATION {} FOR TABLE ONLY {}", quoted(&self.own_name())?, self.name))
    }

    /// Makes nothing. Returns the name of the publication that it is to be followed through.
    pub fn require_followable(&self, connection: &Connection) -> Result<String, Failure> {
        let server = connection.query(SERVER, &[])?;
        let server = server.first().context("the server says nothing of itself")?;
        let publication = self.publications(connection)?.into_iter().next();
        let (name, level, user) = (&self.name, server.get::<_, &str>(0), quoted(server.get(1))?);
        let check = || {
            ensure!(level == "logical", "the server's wal_level is {level}; set it to logical, and restart the server");
            ensure!(server.get::<_, bool>(3), "the user may not read the server's log; ALTER ROLE {user} REPLICATION");
            ensure!(
                self.is_plain,
                "only a plain table can be followed, and not a view, an unlogged table or a partitioned one; follow each partition, and unite them"
            );
            ensure!(!self.hides_rows, "row security hides some of its rows from the user, which the log would show");
            ensure!(
                !self.key.is_empty() || self.logs_whole_rows,
                "it has no primary key, and to publish it so would make its owner's updates fail; add one, or ALTER TABLE {name} REPLICA IDENTITY FULL"
            );
            ensure!(
                publication.is_some() || self.may_publish && !server.get::<_, bool>(2),
                "no publication has it, and the user may not make one; have its owner run {}",
                self.publishing()?
            );
            Ok(publication.unwrap_or_else(|| self.own_name()))
        };
        Ok(check()?)
    }
}
