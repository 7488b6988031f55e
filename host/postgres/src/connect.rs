//! Connects as libpq would: by the address, then the `PG…` variables, then the password file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use millrace_connector::postgres::{Address, Database};
use millrace_remote::{Failure, wait};
use tokio_postgres::config::{SslMode, TargetSessionAttrs};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Row};

use super::errors::failure;
use super::tls;

/// Each parameter of an address, and the variable that stands in for it.
const PARAMETERS: [(&str, &str); 14] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
];
const DEFAULT_PORT: &str = "5432";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A server that has gone without a word is given up on after about this, and connected to again.
const SILENCE: Duration = Duration::from_secs(60);

pub struct Settings(BTreeMap<String, String>);

impl Settings {
    fn of(address: Address) -> Result<Self> {
        let known = PARAMETERS.map(|(name, _)| name);
        if let Some(name) = address.parameters.keys().find(|name| !known.contains(&name.as_str())) {
            bail!("the address has no parameter `{name}`; there are: table, {}", known.join(", "));
        }
        let from_variable = |(name, variable): (&str, &str)| Some((name.into(), env::var(variable).ok()?));
        Ok(Self(PARAMETERS.into_iter().filter_map(from_variable).chain(address.parameters).collect()))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The file that a parameter names, or else the one at a path in the user's home, if that is there.
    pub fn file(&self, name: &str, in_home: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(in_home)).filter(|path| path.exists()))
    }

    fn servers(&self) -> Result<Vec<(&str, &str)>> {
        let hosts = Vec::from_iter(self.get("host").unwrap_or_default().split(','));
        let ports = Vec::from_iter(self.get("port").unwrap_or_default().split(','));
        ensure!(ports.len() == 1 || ports.len() == hosts.len(), "give one port, or one for each host");
        let hosts = hosts.into_iter().map(|host| if host.is_empty() { "localhost" } else { host });
        let ports = ports.into_iter().cycle().map(|port| if port.is_empty() { DEFAULT_PORT } else { port });
        Ok(hosts.zip(ports).collect())
    }

    fn connect_timeout(&self) -> Result<Duration> {
        let Some(text) = self.get("connect_timeout") else { return Ok(CONNECT_TIMEOUT) };
        let seconds: i32 = text.parse().context("`connect_timeout` is a number of seconds")?;
        // To libpq, zero means no limit.
        Ok(Duration::from_secs(if seconds > 0 { seconds } else { i32::MAX } as u64))
    }

    fn session_attributes(&self) -> Result<TargetSessionAttrs> {
        match self.get("target_session_attrs") {
            None | Some("any") => Ok(TargetSessionAttrs::Any),
            Some("read-write" | "primary") => Ok(TargetSessionAttrs::ReadWrite),
            Some(_) => bail!("`target_session_attrs` is any, read-write or primary"),
        }
    }
}

pub struct Connector {
    /// For each host, in the order in which they are tried.
    configs: Vec<Config>,
    pub tls: tls::Tls,
    pub timeout: Duration,
    /// The table's address, for a message.
    shown: String,
}

pub fn connect_to(database: &Database) -> Result<Connection> {
    Ok(Connector::new(database)?.connect()?)
}

impl Connector {
    pub fn new(table: &Database) -> Result<Self> {
        let shown = table.to_string();
        let settings = Settings::of(table.full_address()?)?;
        let user =
            settings.get("user").map(Into::into).or(env::var("USER").ok()).context("name a user in the address")?;
        let database = settings.get("dbname").unwrap_or(&user);
        let passwords = settings.file("passfile", ".pgpass").and_then(|path| fs::read_to_string(path).ok());
        let (mode, tls) = tls::connector(&settings)?;

        let mut shared = Config::new();
        shared.user(&user).dbname(database).application_name(settings.get("application_name").unwrap_or("millrace"));
        shared.target_session_attrs(settings.session_attributes()?);
        shared.keepalives_idle(SILENCE / 2).tcp_user_timeout(SILENCE);
        // PgBouncer refuses this parameter, even if it is empty.
        if let Some(options) = settings.get("options") {
            shared.options(options);
        }
        let mut configs = Vec::new();
        for (host, port) in settings.servers()? {
            let mut config = shared.clone();
            config.host(host).port(port.parse().context("the port is not valid")?);
            config.ssl_mode(if host.starts_with('/') { SslMode::Disable } else { mode });
            let from_file = || password_in(passwords.as_ref()?, [host, port, database, &user]);
            if let Some(password) = settings.get("password").map(Into::into).or_else(from_file) {
                config.password(password);
            }
            configs.push(config);
        }
        Ok(Self { configs, tls, timeout: settings.connect_timeout()?, shown })
    }

    pub fn connect(&self) -> Result<Connection, Failure> {
        self.with_first_host(|config| self.connect_to(config))
    }

    /// As with libpq, a host that refuses ends the search, and one that is away does not.
    pub fn with_first_host<C>(&self, connect: impl Fn(&Config) -> Result<C, Failure>) -> Result<C, Failure> {
        let (last, others) = self.configs.split_last().context("there is no host")?;
        for config in others {
            match connect(config) {
                Err(Failure::Transient(_)) => {}
                outcome => return outcome,
            }
        }
        connect(last)
    }

    fn connect_to(&self, config: &Config) -> Result<Connection, Failure> {
        wait(&self.shown, async {
            let connecting = tokio::time::timeout(self.timeout, config.connect(self.tls.for_client())).await;
            let (client, connection) = connecting.map_err(|late| Failure::Transient(late.into()))?.map_err(failure)?;
            // Its end shows in the client's next call.
            tokio::spawn(connection);
            Ok(Connection { client, shown: self.shown.clone() })
        })
    }
}

pub type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

/// Its statements have no names, so they pass through a pooler such as PgBouncer.
pub struct Connection {
    client: Client,
    shown: String,
}

impl Connection {
    pub fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    pub fn execute(&self, statements: &str) -> Result<(), Failure> {
        wait(&self.shown, self.client.batch_execute(statements)).map_err(failure)
    }

    pub fn query(&self, statement: &str, parameters: &[Parameter]) -> Result<Vec<Row>, Failure> {
        self.try_query(statement, parameters).map_err(failure)
    }

    /// The same, with the server's own error.
    pub fn try_query(&self, statement: &str, parameters: &[Parameter]) -> Result<Vec<Row>, tokio_postgres::Error> {
        wait(&self.shown, self.client.query_typed(statement, parameters))
    }
}

/// Each line is `HOST:PORT:DATABASE:USER:PASSWORD`, in which a star matches all and a backslash escapes.
fn password_in(file: &str, wanted: [&str; 4]) -> Option<String> {
    file.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let (mut fields, mut letters) = (vec![String::new()], line.chars());
        while let Some(letter) = letters.next() {
            match letter {
                ':' => fields.push(String::new()),
                '\\' => fields.last_mut()?.extend(letters.next()),
                _ => fields.last_mut()?.push(letter),
            }
        }
        let matches = fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted);
        if matches { fields.into_iter().nth(wanted.len()) } else { None }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_of_a_password_file_that_matches_counts() {
        let file = "# a:b\n\nother:*:*:*:no\ndb:5432:*:me:a\\:b\\\\\n*:*:*:*:last";
        assert_eq!(password_in(file, ["db", "5432", "x", "me"]).unwrap(), "a:b\\");
        assert_eq!(password_in(file, ["db", "5432", "x", "you"]).unwrap(), "last");
    }
}
