//! An extractor for a binary format. Each trade follows its length, and all numbers are big-endian:
//!
//! | Bytes | Holds |
//! |---|---|
//! | 2 | the length of the rest, which the host reads and takes off |
//! | 8 | the time, in milliseconds since 1970 |
//! | 4 | the price in cents |
//! | 4 | the quantity |
//! | the rest | the symbol, in UTF-8 |

use millrace_sdk::{Events, Extractor, Field, Framing, LengthPrefix, NoOptions, Opened, Record, Request, Result, Time};

struct BinaryTicks;

impl Extractor for BinaryTicks {
    type Options = NoOptions;
    const READS_TEXT: bool = false;

    fn open(_: NoOptions, _: &Request) -> Result<Opened<Self>> {
        let fields = [Field::time("at"), Field::text("symbol").key(), Field::number("cents"), Field::number("qty")];
        Ok(Opened::new(Self, fields).framing(Framing::LengthPrefixed(LengthPrefix::U16Be)))
    }

    fn extract(&mut self, record: Record, events: &mut Events) -> Result<()> {
        let mut rest = record.bytes();
        let at = Time(i64::from_be_bytes(take(&mut rest)?));
        let cents = u32::from_be_bytes(take(&mut rest)?);
        let qty = u32::from_be_bytes(take(&mut rest)?);
        let symbol = str::from_utf8(rest).map_err(|_| "the symbol is not UTF-8")?;
        events.push([at.into(), symbol.into(), cents.into(), qty.into()]);
        Ok(())
    }
}

fn take<const BYTES: usize>(rest: &mut &[u8]) -> Result<[u8; BYTES]> {
    let (first, after) = rest.split_first_chunk().ok_or("a trade has at least 16 bytes")?;
    *rest = after;
    Ok(*first)
}

millrace_sdk::export_extractor!(BinaryTicks);

#[cfg(test)]
mod tests {
    use millrace_sdk::testing::extract;

    use super::*;

    #[test]
    fn reads_the_first_trade_of_the_sample() {
        let rows = extract::<BinaryTicks>(NoOptions {}, [&include_bytes!("../sample.bin")[2..22]]).unwrap();
        assert_eq!(rows, [["2024-03-01T10:00:05Z", "MILL", "1050", "10"]]);
    }

    #[test]
    fn short_record_is_bad() {
        let error = extract::<BinaryTicks>(NoOptions {}, [[0; 15]]).unwrap_err();
        assert_eq!(error.to_string(), "a trade has at least 16 bytes");
    }
}
