//! Finds the fields of an ordinary line of an access log, many times as fast as the preset's pattern and in the same
//! places. Any other line is left to that.

use plugin_shared::scan::{Block, below, equal, first_marked};

/// The start and the end of a group's text.
pub type Place = Option<(usize, usize)>;

struct Line<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Line<'_> {
    #[inline(always)]
    fn skip<const N: usize>(&mut self, signs: &[u8; N]) -> Option<()> {
        (self.bytes[self.at..].first_chunk() == Some(signs)).then(|| self.at += N)
    }

    /// It may be empty.
    #[inline(always)]
    fn until(&mut self, ends: impl Fn(Block) -> Block) -> (usize, usize) {
        let start = self.at;
        self.at = first_marked(self.bytes, start, ends);
        (start, self.at)
    }

    /// At least one byte, and then these signs.
    #[inline(always)]
    fn field<const N: usize>(&mut self, ends: impl Fn(Block) -> Block, then: &[u8; N]) -> Place {
        let (start, end) = self.until(ends);
        self.skip(then).filter(|()| end > start).map(|()| (start, end))
    }

    #[inline(always)]
    fn word(&mut self) -> Place {
        self.field(|block| below(block, b'!') | equal(block, b',') | equal(block, b'"') | equal(block, b'['), b" ")
    }

    #[inline(always)]
    fn quoted(&mut self) -> Place {
        self.skip(b" \"")?;
        let place = self.until(|block| equal(block, b'"') | equal(block, b'\\'));
        self.skip(b"\"").map(|()| place)
    }
}

#[inline(always)]
fn outside(block: Block, first: u8, last: u8) -> Block {
    !below(block - Block::splat(first), last - first + 1)
}

/// The pattern's groups, from the first on.
#[inline(never)]
pub fn groups(bytes: &[u8]) -> Option<[Place; 13]> {
    let no_digit = |block| outside(block, b'0', b'9');
    let mut line = Line { bytes, at: 0 };
    let (mut host, mut client) = (None, line.word()?);
    if line.skip(b"- ").is_none() {
        (host, client) = (Some(client), line.word()?);
        line.skip(b"- ")?;
    }
    let user = line.word().filter(|_| bytes[client.0] != b'-')?;
    line.skip(b"[")?;
    let time = line.field(|block| equal(block, b'[') | equal(block, b']'), b"] \"")?;
    let method = line.field(|block| outside(block, b'A', b'Z'), b" ")?;
    let path = line.field(|block| equal(block, b' ') | equal(block, b'"') | equal(block, b'\\'), b" ")?;
    let (protocol, _) = line.field(|block| outside(block, b'A', b'Z'), b"/")?;
    let (_, protocol_end) = line.field(|block| no_digit(block) & !equal(block, b'.'), b"\" ")?;
    let status = line.field(no_digit, b" ").filter(|(start, end)| end - start == 3)?;
    let size = line.skip(b"-").map(|()| (line.at - 1, line.at)).or_else(|| line.field(no_digit, b""))?;
    let [mut referrer, mut agent, mut forwarded, mut request_time] = [None; 4];
    if bytes.get(line.at + 1) == Some(&b'"') {
        (referrer, agent) = (Some(line.quoted()?), Some(line.quoted()?));
        if bytes.get(line.at + 1) == Some(&b'"') {
            forwarded = Some(line.quoted()?);
        }
    }
    if line.skip(b" ").is_some() {
        let (start, _) = line.field(no_digit, b".")?;
        request_time = Some((start, line.field(no_digit, b"").filter(|(start, end)| end - start == 3)?.1));
    }
    let [client, user, time, method, path, protocol, status, size] =
        [client, user, time, method, path, (protocol, protocol_end), status, size].map(Some);
    (line.at == bytes.len()).then_some([
        host,
        client,
        user,
        time,
        method,
        path,
        protocol,
        status,
        size,
        referrer,
        agent,
        forwarded,
        request_time,
    ])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::presets::Preset;

    #[test]
    fn what_it_takes_the_pattern_reads_alike() {
        let lines = [
            r#"10.0.0.1 - - [01/Mar/2024:10:00:05 +0100] "GET /a?b=c HTTP/1.1" 200 512"#,
            r#"example.org:80 ::1 - ann [t] "POST / HTTP/2.0" 404 - "-" "curl 8" 0.250"#,
            r#"a - é [t] "PUT /é H/1" 500 0 "" "b" "1.1.1.1, 2.2.2.2""#,
        ];
        let regex = regex::Regex::new(Preset::AccessLog.pattern()).unwrap();
        let (signs, mut random) = (Vec::from_iter("\"\\[] ,-./0Aa\n".chars()), fastrand::Rng::with_seed(1));
        let (mut captures, mut taken) = (regex.capture_locations(), 0);
        for _ in 0..60_000 {
            let mut line = Vec::from_iter(lines[random.usize(..lines.len())].chars());
            for _ in 0..random.usize(..4) {
                let at = random.usize(..line.len());
                line.splice(at..at + random.usize(..2), random.bool().then(|| signs[random.usize(..signs.len())]));
            }
            let line = String::from_iter(line);
            if let Some(places) = groups(line.as_bytes()) {
                assert!(regex.captures_read(&mut captures, &line).is_some(), "{line}");
                assert_eq!(Vec::from_iter((1..captures.len()).map(|group| captures.get(group))), places, "{line}");
                taken += 1;
            }
        }
        assert!(taken > 20_000);
    }
}
