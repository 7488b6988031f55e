//! TLS by libpq's rules, and with its library, which also takes the certificates that PostgreSQL's manual makes.

use std::net::TcpStream;

use anyhow::{Context, Result, bail};
use openssl::ssl::{SslConnector, SslFiletype, SslMethod, SslStream, SslVerifyMode};
use openssl::x509::X509;
use openssl::x509::store::{X509Store, X509StoreBuilder};
use postgres_openssl::MakeTlsConnector;
use tokio_postgres::config::SslMode;

use super::connect::Settings;

#[derive(Clone, Copy, PartialEq)]
enum Check {
    Nothing,
    Authority,
    AuthorityAndName,
}

pub struct Tls {
    connector: SslConnector,
    checks_name: bool,
}

impl Tls {
    pub fn for_client(&self) -> MakeTlsConnector {
        let (mut connector, checks_name) = (MakeTlsConnector::new(self.connector.clone()), self.checks_name);
        connector.set_callback(move |connection, _| {
            connection.set_verify_hostname(checks_name);
            Ok(())
        });
        connector
    }

    pub fn connect(&self, host: &str, stream: TcpStream) -> Result<SslStream<TcpStream>> {
        Ok(self.connector.configure()?.verify_hostname(self.checks_name).connect(host, stream)?)
    }
}

pub fn connector(settings: &Settings) -> Result<(SslMode, Tls)> {
    let trusts_system = settings.get("sslrootcert") == Some("system");
    let own_authorities = if trusts_system { None } else { settings.file("sslrootcert", ".postgresql/root.crt") };
    let (mode, check) = match settings.get("sslmode") {
        Some("disable") => (SslMode::Disable, Check::Nothing),
        None if settings.get("sslrootcert").is_some() => (SslMode::Require, Check::AuthorityAndName),
        None | Some("allow" | "prefer") => (SslMode::Prefer, Check::Nothing),
        Some("require" | "verify-ca") if own_authorities.is_some() => (SslMode::Require, Check::Authority),
        Some("require") if !trusts_system => (SslMode::Require, Check::Nothing),
        // Anyone can get a certificate from one of the system's authorities, so with those the name always counts.
        Some("require" | "verify-ca" | "verify-full") => (SslMode::Require, Check::AuthorityAndName),
        Some(_) => bail!("`sslmode` is disable, allow, prefer, require, verify-ca or verify-full"),
    };

    let mut builder = SslConnector::builder(SslMethod::tls_client())?;
    match own_authorities {
        _ if check == Check::Nothing => builder.set_verify(SslVerifyMode::NONE),
        Some(path) => {
            builder.set_cert_store(X509StoreBuilder::new()?.build());
            builder.set_ca_file(&path).with_context(|| format!("cannot read certificates in {}", path.display()))?;
        }
        None => builder.set_cert_store(system_authorities()?),
    }
    if mode != SslMode::Disable
        && let Some(certificate) = settings.file("sslcert", ".postgresql/postgresql.crt")
    {
        let key = settings.file("sslkey", ".postgresql/postgresql.key").context("a certificate needs its `sslkey`")?;
        builder
            .set_certificate_chain_file(&certificate)
            .with_context(|| format!("cannot read {}", certificate.display()))?;
        builder
            .set_private_key_file(&key, SslFiletype::PEM)
            .with_context(|| format!("cannot use {}", key.display()))?;
    }
    Ok((mode, Tls { connector: builder.build(), checks_name: check == Check::AuthorityAndName }))
}

/// An OpenSSL that is compiled in would look only where it would have been installed.
fn system_authorities() -> Result<X509Store> {
    let mut store = X509StoreBuilder::new()?;
    for certificate in millrace_remote::tls::system_certificates().iter().flat_map(|der| X509::from_der(der)) {
        store.add_cert(certificate)?;
    }
    Ok(store.build())
}
