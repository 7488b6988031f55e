//! An extractor for lines of text: the access logs of Apache and nginx.

use millrace_sdk::{Events, Extractor, Field, NoOptions, Opened, Record, Request, Result, Value};

struct AccessLog;

impl Extractor for AccessLog {
    type Options = NoOptions;

    fn open(_: NoOptions, _: &Request) -> Result<Opened<Self>> {
        let fields = [
            Field::time("at"),
            Field::text("client"),
            Field::text("method"),
            Field::text("path"),
            Field::number("status"),
            Field::number("bytes"),
            Field::text("referrer"),
            Field::text("agent"),
        ];
        Ok(Opened::new(Self, fields).time_format("%d/%b/%Y:%H:%M:%S %z"))
    }

    fn extract(&mut self, record: Record, events: &mut Events) -> Result<()> {
        events.push(parse(record.text()?).ok_or("expected `CLIENT - USER [TIME] \"REQUEST\" STATUS BYTES`")?);
        Ok(())
    }
}

fn parse(line: &str) -> Option<[Value<'_>; 8]> {
    let (client, rest) = line.split_once(' ')?;
    let (at, mut rest) = rest.split_once('[')?.1.split_once(']')?;
    let mut request = quoted(&mut rest)?.split([' ', '?']);
    // A client that does not speak HTTP leaves a request without a path.
    let (method, path) = request.next().zip(request.next()).unzip();
    let mut numbers = rest.split_whitespace();
    let status: u16 = numbers.next()?.parse().ok()?;
    let bytes: u64 = match numbers.next()? {
        "-" => 0,
        digits => digits.parse().ok()?,
    };
    let [referrer, agent] = [(); 2].map(|()| quoted(&mut rest).filter(|&text| text != "-").into());
    Some([at.into(), client.into(), method.into(), path.into(), status.into(), bytes.into(), referrer, agent])
}

/// Takes the next quoted text off `rest`. Its escapes stay as they are written.
fn quoted<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let (_, inside) = rest.split_once('"')?;
    let mut is_escaped = false;
    let end = inside.bytes().position(|byte| {
        let closes = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    })?;
    *rest = &inside[end + 1..];
    Some(&inside[..end])
}

millrace_sdk::export_extractor!(AccessLog);

#[cfg(test)]
mod tests {
    use millrace_sdk::testing::extract;

    use super::*;

    #[test]
    fn reads_combined_and_common_lines() {
        let rows = extract::<AccessLog>(NoOptions {}, include_str!("../sample.log").lines()).unwrap();
        assert_eq!(rows[1][1..], ["192.0.2.7", "GET", "/search", "200", "2048", "/", r#"a \"quoted\" agent"#]);
        assert_eq!(rows[2], ["01/Mar/2024:11:00:41 +0100", "192.0.2.1", "GET", "/", "304", "0", "", ""]);
        assert_eq!(rows[4][2..5], ["", "", "400"]);
    }

    #[test]
    fn line_cut_short_is_bad() {
        assert!(extract::<AccessLog>(NoOptions {}, [r#"192.0.2.1 - - [01/Mar/2024:11:00:41 +0100] "GET /"#]).is_err());
    }
}
