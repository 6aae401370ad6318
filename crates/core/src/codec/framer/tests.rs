//! Known frames and known faults, for each format.

use super::Endian::{Big, Little};
use super::feed::feed;
use super::*;
use std::cell::Cell;

const ROOMY: usize = 1 << 23;

fn delimiter(bytes: &[u8]) -> Format {
    Format::Delimiter { delimiter: bytes.to_vec(), include_delimiter: false }
}

fn line() -> Format {
    Format::Line { terminator: b"\r\n".to_vec(), last_line: None }
}

fn prefix(bytes: u8, endian: Endian) -> Format {
    Format::LengthPrefix { bytes, endian, include_prefix: false }
}

fn field(offset: u64, bytes: u8, endian: Endian, adjust: i64) -> Format {
    Format::LengthField { offset, bytes, endian, adjust }
}

const VARINT: Format = Format::Varint { include_prefix: false };
const DECIMAL: Format = Format::DecimalLength { separator: b' ', include_prefix: false };

fn messages(format: Format, max_frame: Option<u64>, wire: &[u8]) -> Vec<Vec<u8>> {
    let (messages, rest) = feed(&Framer::new(format, max_frame), wire, ROOMY, || 1);
    assert_eq!(rest, Ok(0));
    messages
}

fn sent(format: Format, max_frame: Option<u64>, payload: &[u8]) -> Result<Vec<u8>, String> {
    let framer = Framer::new(format, max_frame);
    framer.wrap(payload).map(|envelope| envelope.parts().concat()).map_err(|error| error.to_string())
}

/// The last byte of `wire`, and no earlier one, must bring the error.
#[track_caller]
fn fails(format: Format, max_frame: Option<u64>, max_buffer: usize, wire: &[u8], phrase: &str) {
    let framer = Framer::new(format, max_frame);
    let cut = |held| framer.cut(held, &mut Scan::default(), max_buffer).map_err(|error| error.to_string());
    assert_eq!(cut(&wire[..wire.len() - 1]), Ok(None));
    assert_eq!(cut(wire), Err(phrase.to_owned()));
}

#[test]
fn each_format_has_its_wire_form() {
    let rows: [(Format, &[u8]); 10] = [
        (delimiter(b"\n"), b"abc\n"),
        (delimiter(b"<>"), b"abc<>"),
        (line(), b"abc\r\n"),
        (Format::Fixed { size: 3 }, b"abc"),
        (prefix(1, Big), b"\x03abc"),
        (prefix(2, Little), b"\x03\0abc"),
        (prefix(4, Big), b"\0\0\0\x03abc"),
        (Format::Netstring, b"3:abc,"),
        (VARINT, b"\x03abc"),
        (DECIMAL, b"3 abc"),
    ];
    for (format, wire) in rows {
        assert_eq!(sent(format.clone(), Some(3), b"abc").as_deref(), Ok(wire));
        assert_eq!(messages(format, Some(3), &wire.repeat(2)), [b"abc", b"abc"]);
    }
}

#[test]
fn included_markers_do_not_count_towards_max_frame() {
    let rows: [(Format, &[u8]); 4] = [
        (Format::Delimiter { delimiter: b"<>".to_vec(), include_delimiter: true }, b"abc<>"),
        (Format::LengthPrefix { bytes: 2, endian: Big, include_prefix: true }, b"\0\x03abc"),
        (Format::Varint { include_prefix: true }, b"\x03abc"),
        (Format::DecimalLength { separator: b'|', include_prefix: true }, b"3|abc"),
    ];
    for (format, wire) in rows {
        assert_eq!(messages(format, Some(3), wire), [wire]);
    }
}

#[test]
fn varint_lengths_are_leb128() {
    for (length, encoded) in [(0, &b"\0"[..]), (127, b"\x7f"), (128, b"\x80\x01"), (300, b"\xac\x02")] {
        let payload = vec![b'x'; length];
        assert_eq!(sent(VARINT, None, &payload), Ok([encoded, &payload].concat()));
    }
}

#[test]
fn delimiters_match_leftmost_and_literally() {
    assert_eq!(messages(delimiter(b"aa"), None, b"xaaayaa"), [&b"x"[..], b"ay"]);
    assert_eq!(messages(delimiter(b"aab"), None, b"aaab"), [b"a"]);
    assert_eq!(messages(delimiter(b"\n"), None, b"x\r\n"), [b"x\r"]);
}

#[test]
fn a_line_drops_one_carriage_return() {
    assert_eq!(messages(line(), Some(2), b"ab\nab\r\n\n\r\na\r\r\n"), [&b"ab"[..], b"ab", b"", b"", b"a\r"]);
}

#[test]
fn a_length_field_is_filled_in_and_delivered_with_its_frame() {
    let rows: [(Format, &[u8], &[u8]); 3] = [
        (field(1, 4, Big, -4), b"Q????hi\0", b"Q\0\0\0\x07hi\0"),
        (field(0, 3, Little, 1), b"???\x05hi", b"\x02\0\0\x05hi"),
        (field(0, 8, Big, 0), b"????????", &[0; 8]),
    ];
    for (format, frame, wire) in rows {
        assert_eq!(sent(format.clone(), None, frame).as_deref(), Ok(wire));
        assert_eq!(messages(format, Some(wire.len() as u64), wire), [wire]);
    }
}

#[test]
fn max_frame_fails_at_the_first_byte_that_proves_it() {
    for (format, wire) in [
        (prefix(4, Big), &b"\0\0\0\x04"[..]),
        (prefix(8, Big), &[0xff; 8]),
        (Format::Netstring, b"4:"),
        (VARINT, b"\x04"),
        (DECIMAL, b"18446744073709551615 "),
        (field(1, 1, Big, 0), b"x\x02"),
    ] {
        fails(format, Some(3), 64, wire, "frame exceeds max_frame=3");
    }
    for (format, wire) in [
        (delimiter(b"\n"), &b"abcd"[..]),
        (delimiter(b"<>"), b"abcd<"),
        (line(), b"abcd"),
        (line(), b"abc\rd"),
    ] {
        fails(format, Some(3), 64, wire, "frame exceeds max_frame=3 without delimiter");
    }
    fails(VARINT, Some(0), 64, b"\x01", "frame exceeds max_frame=0");
}

#[test]
fn max_buffer_counts_the_whole_frame() {
    for (format, wire) in [
        (prefix(4, Big), &b"\0\0\0\x02"[..]),
        (Format::Netstring, b"3:"),
        (VARINT, b"\x05"),
        (DECIMAL, b"4 "),
        (DECIMAL, b"11111"),
        (field(0, 1, Big, i64::MAX), b"\xff"),
        (field(u64::MAX, 8, Big, 0), b"abcde"),
        (delimiter(b"\n"), b"abcde"),
        (delimiter(b""), b"abcde"),
        (line(), b"abcd\r"),
        (Format::Fixed { size: u64::MAX }, b"abcde"),
    ] {
        fails(format, None, 5, wire, "frame exceeds max_buffer=5");
    }
    let largest = b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
    fails(VARINT, None, usize::MAX, largest, &format!("frame exceeds max_buffer={}", usize::MAX));

    let (burst, rest) = feed(&Framer::new(Format::Netstring, None), &b"2:ab,".repeat(9), 5, || usize::MAX);
    assert_eq!((burst.len(), rest), (9, Ok(0)));
}

#[test]
fn malformed_headers_are_named() {
    for (format, wire, phrase) in [
        (Format::Netstring, &b"1x"[..], "invalid netstring length"),
        (Format::Netstring, b":", "invalid netstring length"),
        (Format::Netstring, b"01:", "invalid netstring leading zero"),
        (Format::Netstring, &[b'1'; 21], "netstring length field too long"),
        (Format::Netstring, b"18446744073709551616:", "netstring length overflow"),
        (Format::Netstring, b"1:a;", "invalid netstring terminator"),
        (DECIMAL, b"-", "invalid decimal length"),
        (DECIMAL, b" ", "invalid decimal length"),
        (DECIMAL, b"00 ", "invalid decimal length leading zero"),
        (DECIMAL, &[b'9'; 21], "decimal length field too long"),
        (DECIMAL, b"99999999999999999999 ", "decimal length overflow"),
        (VARINT, b"\x81\0", "non-canonical varint length"),
        (VARINT, b"\x80\x80\x80\x80\x80\x80\x80\x80\x80\x02", "varint length overflow"),
        (VARINT, &[0x81; 10], "varint length overflow"),
        (field(1, 4, Big, -4), b"Q\0\0\0\x03", "frame is shorter than its header"),
        (field(0, 1, Big, i64::MIN), b"\xff", "frame is shorter than its header"),
    ] {
        fails(format, None, ROOMY, wire, phrase);
    }
}

#[test]
fn unsendable_payloads_are_named() {
    for (format, max_frame, length, phrase) in [
        (line(), Some(0), 1, "exceeds max_frame=0"),
        (field(0, 1, Big, 0), Some(3), 4, "exceeds max_frame=3"),
        (prefix(1, Big), Some(3), 256, "exceeds prefix capacity 255"),
        (prefix(2, Big), None, 65536, "exceeds prefix capacity 65535"),
        (Format::Fixed { size: 3 }, None, 2, "does not equal fixed size 3"),
        (field(1, 4, Big, 0), None, 4, "is shorter than the 5-byte header"),
        (field(0, 1, Big, 0), None, 257, "is not representable: the length field holds 0 to 255, not 256"),
        (field(0, 1, Big, 1), None, 1, "is not representable: the length field holds 0 to 255, not -1"),
    ] {
        assert_eq!(
            sent(format, max_frame, &vec![0; length]),
            Err(format!("payload length {length} {phrase}"))
        );
    }
}

#[test]
fn max_buffer_may_drop_below_what_was_searched() {
    let (framer, mut scan) = (Framer::new(delimiter(b"<>"), None), Scan::default());
    assert_eq!(framer.cut(b"abcdefgh", &mut scan, 64), Ok(None));
    assert_eq!(framer.cut(b"abcdefgh<>", &mut scan, 4), Err(FrameError::MaxBuffer { limit: 4 }));
}

thread_local! {
    static SEARCHED: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn count_searched(bytes: usize) {
    SEARCHED.set(SEARCHED.get() + bytes);
}

#[test]
fn a_frame_that_trickles_in_is_searched_in_linear_time() {
    const LENGTH: usize = 20_000;
    for (format, looks_per_byte) in [(delimiter(b"\n"), 1), (line(), 1), (delimiter(b"\r\r\r\n"), 4)] {
        let wire = [&[b'\r'; LENGTH - 1][..], b"\n"].concat();
        SEARCHED.set(0);
        let (messages, rest) = feed(&Framer::new(format, None), &wire, ROOMY, || 1);
        assert_eq!((messages.len(), rest), (1, Ok(0)));
        assert!((LENGTH..=LENGTH * looks_per_byte).contains(&SEARCHED.get()), "{} bytes", SEARCHED.get());
    }
}
