//! The pieces of RFC 9110's grammar that both protocols use.

/// The most fields in one head.
pub const MAX_FIELDS: usize = 256;

/// For each byte of a token, its form in the name of a CGI variable. 0 for any other byte.
pub const VARIABLE_LETTER: [u8; 256] = {
    let (mut table, mut byte) = ([0; 256], 0u8);
    while byte < 127 {
        table[byte as usize] = match byte {
            b'-' => b'_',
            b'!' | b'#'..=b'\'' | b'*' | b'+' | b'.' | b'^'..=b'`' | b'|' | b'~' => byte,
            _ if byte.is_ascii_alphanumeric() => byte.to_ascii_uppercase(),
            _ => 0,
        };
        byte += 1;
    }
    table
};

#[inline]
pub fn is_token_byte(byte: u8) -> bool {
    VARIABLE_LETTER[usize::from(byte)] != 0
}

#[inline]
pub fn is_token(bytes: &[u8]) -> bool {
    !bytes.is_empty() && bytes.iter().all(|&byte| is_token_byte(byte))
}

/// Why this field cannot be sent, if it cannot.
#[inline]
pub fn check_field(name: &[u8], value: &[u8]) -> Result<(), String> {
    if !is_token(name) {
        Err(format!("the field name \"{}\" is not a token", name.escape_ascii()))
    } else if memchr::memchr3(b'\r', b'\n', 0, value).is_some() {
        Err(format!("the field {} has CR, LF or NUL in its value", name.escape_ascii()))
    } else {
        Ok(())
    }
}

#[inline]
pub fn write_field(output: &mut Vec<u8>, name: &[u8], value: &[u8]) {
    output.extend_from_slice(name);
    output.extend_from_slice(b": ");
    output.extend_from_slice(value);
    output.extend_from_slice(b"\r\n");
}

/// The members of a comma-separated list.
pub fn members(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).filter(|member| !member.is_empty())
}

pub fn has_member(list: &[u8], wanted: &str) -> bool {
    members(list).any(|member| member.eq_ignore_ascii_case(wanted.as_bytes()))
}

/// Digits alone, whose value fits a file offset.
pub fn length(digits: &[u8]) -> Option<u64> {
    let add =
        |sum: i64, &digit: &u8| sum.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into());
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty()).map(|sum| sum as u64)
}

/// The length of the head, blank line included. The first `searched` bytes are known not to end one.
pub fn find_head_end(input: &[u8], searched: usize) -> Option<usize> {
    let from = searched.saturating_sub(2).min(input.len());
    memchr::memchr_iter(b'\n', &input[from..]).find_map(|at| match input[from + at + 1..] {
        [b'\n', ..] => Some(from + at + 2),
        [b'\r', b'\n', ..] => Some(from + at + 3),
        _ => None,
    })
}
