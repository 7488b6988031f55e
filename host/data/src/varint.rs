//! Whole numbers in LEB128, as runs of state hold them. A signed one has its sign in the lowest bit.

#[inline(always)]
pub fn put_unsigned(mut number: u64, bytes: &mut Vec<u8>) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

#[inline(always)]
pub fn put_signed(number: i64, bytes: &mut Vec<u8>) {
    put_unsigned((number << 1 ^ number >> 63) as u64, bytes);
}

#[inline(always)]
pub fn take_unsigned(bytes: &mut &[u8]) -> Option<u64> {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7F).checked_shl(shift)?;
        if byte < 0x80 {
            return Some(number);
        }
        shift += 7;
    }
}

#[inline(always)]
pub fn take_signed(bytes: &mut &[u8]) -> Option<i64> {
    take_unsigned(bytes).map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
}

/// Appends some bytes after their length.
pub fn put_counted(string: &[u8], bytes: &mut Vec<u8>) {
    put_unsigned(string.len() as u64, bytes);
    bytes.extend_from_slice(string);
}

pub fn take_counted<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_unsigned(bytes)? as usize;
    bytes.split_off(..length)
}
