//! Whether an error is one row's, passes by itself, or is for good.

use anyhow::anyhow;
use millrace_remote::{Failure, tls};
use tokio_postgres::Error;
use tokio_postgres::error::SqlState;

/// A lost connection, a deadlock, a lack of resources, a shutdown, a lock or a slot that is held, a standby, and a transaction
/// that was left open for too long.
const TRANSIENT: [&str; 9] = ["08", "40", "53", "57P", "55P03", "55006", "25006", "25P03", "25P04"];
/// A value that its column cannot hold, a constraint, a view's check, a key too long for its index, and a trigger's refusal.
const OF_ONE_ROW: [&str; 5] = ["22", "23", "44", "54000", "P0001"];
/// PgBouncer gives all its errors the code of a broken connection. Those with these words stay however often it is asked.
const POOLER_REFUSALS: [&str; 7] = [
    "authentication failed",
    "no such user",
    "no such database",
    "unsupported startup parameter",
    "login rejected",
    "SSL required",
    "not allowed",
];

fn has_code(code: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| code.starts_with(start))
}

fn describe(message: &str, detail: Option<&str>) -> String {
    format!("{message:.300}{}", detail.map_or(String::new(), |detail| format!(". {detail:.300}")))
}

/// That of an error which the server has sent.
pub fn refusal(code: &str, message: &str, detail: Option<&str>) -> Failure {
    let is_poolers =
        code == SqlState::PROTOCOL_VIOLATION.code() && POOLER_REFUSALS.iter().any(|words| message.contains(words));
    let cause = anyhow!(describe(message, detail));
    if has_code(code, &TRANSIENT) && !is_poolers { Failure::Transient(cause) } else { Failure::Permanent(cause) }
}

/// The cause, if the statement would succeed without some of its rows.
pub fn cause_in_rows(error: &Error) -> Option<String> {
    error
        .as_db_error()
        .filter(|error| has_code(error.code().code(), &OF_ONE_ROW))
        .map(|error| describe(error.message(), error.detail()))
}

/// Whether two rows of a statement have one key.
pub fn is_repeated_key(error: &Error) -> bool {
    error.code() == Some(&SqlState::CARDINALITY_VIOLATION)
}

pub fn failure(error: Error) -> Failure {
    if let Some(sent) = error.as_db_error() {
        return refusal(sent.code().code(), sent.message(), sent.detail());
    }
    let is_transient = error.is_closed() || tls::causes(&error).any(is_of_network);
    if is_transient { Failure::Transient(error.into()) } else { Failure::Permanent(error.into()) }
}

/// OpenSSL reports a connection that ends during the handshake by a code of its own.
fn is_of_network(cause: &(dyn std::error::Error + 'static)) -> bool {
    let is_cut = |error: &openssl::ssl::Error| {
        let reasons = error.ssl_error().into_iter().flat_map(|stack| stack.errors()).filter_map(|error| error.reason());
        error.code() == openssl::ssl::ErrorCode::SYSCALL
            || Vec::from_iter(reasons).contains(&"unexpected eof while reading")
    };
    cause.is::<std::io::Error>() || cause.downcast_ref().is_some_and(is_cut)
}
