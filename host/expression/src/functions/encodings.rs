//! Digests, and other spellings of text and numbers.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use md5::{Digest, Md5};
use millrace_data::Value;
use percent_encoding::percent_decode_str;
use sha2::{Sha256, Sha512};
use url::{Position, Url, form_urlencoded};
use xxhash_rust::xxh64::xxh64;

use super::Takes::{Any, Number, Text};
use super::cast::write_text;
use super::{Call, Function, Gives, Outcome, append};

pub static ALL: &[Function] = &[
    Function::new("hash", &[Any], Gives::Whole, hash),
    Function::new("md5", &[Any], Gives::Text, digest::<Md5>),
    Function::new("sha256", &[Any], Gives::Text, digest::<Sha256>),
    Function::new("sha512", &[Any], Gives::Text, digest::<Sha512>),
    Function::new("to_base64", &[Any], Gives::Text, |call| encode(call, |bytes| BASE64.encode(bytes))),
    Function::new("from_base64", &[Text], Gives::Text, |call| {
        decoded_text(call, BASE64.decode(call.text(0)).ok(), "Base64")
    }),
    Function::new("hex", &[Any], Gives::Text, |call| match call.values[0] {
        Value::Whole(_) => call.give(&format!("{:X}", call.whole(0))),
        _ => encode(call, |bytes| hex::encode_upper(bytes)),
    }),
    Function::new("to_hex", &[Number], Gives::Text, |call| call.give(&format!("{:x}", call.whole(0)))),
    Function::new("from_hex", &[Text], Gives::Bytes, from_hex),
    Function::new("bin", &[Number], Gives::Text, |call| call.give(&format!("{:b}", call.whole(0)))),
    Function::new("url_encode", &[Text], Gives::Text, |call| {
        encode(call, |bytes| form_urlencoded::byte_serialize(bytes).collect())
    }),
    Function::new("url_decode", &[Text], Gives::Text, |call| {
        decoded_text(call, Some(percent_decode_str(&call.text(0).replace('+', " ")).collect()), "part of a URL")
    }),
    Function::new("parse_url", &[Text, Text, Text], Gives::Text, part_of_url).last_optional(),
];

/// Bytes within a nested value are held in hexadecimal.
pub static FROM_HEX: Function = Function::new("from hex", &[Text], Gives::Bytes, from_hex);

/// Equal values have one hash, in any zone.
fn hash(call: &mut Call) -> Outcome {
    let text = &mut call.scratch.buffer;
    text.clear();
    match call.values[0] {
        Value::Json(json) => text.push_str(&millrace_sdk::nested_order::canonical(json)),
        other => write_text(text, other.canonical(), 0)?,
    }
    let hash = xxh64(text.as_bytes(), 0);
    call.give(hash)
}

/// Takes bytes as they are, and any other value as text.
fn encode(call: &mut Call, spell: impl Fn(&[u8]) -> String) -> Outcome {
    let encoded = match call.values[0] {
        Value::Bytes(bytes) => spell(bytes),
        other => spell(millrace_data::spell(other, call.zone()).as_bytes()),
    };
    call.give_text(|text| append(text, &encoded))
}

fn digest<D: Digest>(call: &mut Call) -> Outcome {
    encode(call, |bytes| hex::encode(D::digest(bytes)))
}

fn decoded_text(call: &mut Call, bytes: Option<Vec<u8>>, encoding: &str) -> Outcome {
    let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
    call.give(&text.ok_or_else(|| format!("`{:.80}` is not UTF-8 text as {encoding}", call.text(0)))?)
}

fn from_hex(call: &mut Call) -> Outcome {
    call.give(&hex::decode(call.text(0)).map_err(|_| format!("`{:.80}` is not hexadecimal", call.text(0)))?[..])
}

/// Null for text that is no URL. The third argument names a parameter of the query, whose value is not decoded.
fn part_of_url(call: &mut Call) -> Outcome {
    let Ok(url) = Url::parse(call.text(0)) else { return call.give(Value::Null) };
    let parameter = |name| url.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    call.give(match call.text(1) {
        "QUERY" if call.values.len() == 3 => parameter(call.text(2)),
        "QUERY" => url.query(),
        "PROTOCOL" => Some(url.scheme()),
        "HOST" => url.host_str(),
        "AUTHORITY" => Some(url.authority()),
        "PATH" => Some(url.path()),
        "FILE" => Some(&url[Position::BeforePath..Position::AfterQuery]),
        "REF" => url.fragment(),
        other => return Err(format!("`{other:.80}` is not PROTOCOL, HOST, AUTHORITY, PATH, FILE, QUERY or REF")),
    })
}
