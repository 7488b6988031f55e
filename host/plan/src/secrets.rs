//! Which settings may hold a password or a token.

/// The endings of the keys whose values are secret.
const SECRET_KEYS: [&str; 8] = ["header", "password", "secret", "token", "api_key", "api-key", "config", "user-info"];

/// How many bytes may be shown of the value of a key, which is in lower case.
pub fn shown_of(value: &str, key: &str) -> usize {
    let has_credentials = value.starts_with("postgres")
        || value.starts_with("jdbc:")
        || value.contains('@')
        || value.starts_with("http") && (key.ends_with("output") || value.contains('?'));
    match value.find("://") {
        _ if SECRET_KEYS.iter().any(|secret| key.ends_with(secret)) => 0,
        Some(scheme) if has_credentials => scheme + "://".len(),
        _ => value.len(),
    }
}

/// A plugin's option as a checkpoint keeps it. Of a secret there is a short digest, which tells when it has changed.
pub fn stored_option(name: &str, value: &str) -> String {
    match value.split_at(shown_of(value, &name.to_lowercase())) {
        (shown, "") => format!("{name}={shown}"),
        (shown, secret) => format!("{name}={shown}***{}", &blake3::hash(secret.as_bytes()).to_hex()[..6]),
    }
}
