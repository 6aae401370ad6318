//! Every format, with every option.

#[path = "../../core/src/codec/framer/feed.rs"]
mod feed;

use super::check;
use feed::feed;
use linux_event_core::codec::framer::{Endian, Format, FrameError, Framer, Scan};
use proptest::collection::{SizeRange, vec};
use proptest::prelude::*;
use proptest::sample::select;
use std::cell::Cell;

const CASES: u32 = 10_000;

/// Few enough bytes that random text often holds delimiters and plausible headers.
const ALPHABET: &[u8] = b"\0\0\0\x01\x02\x80\xff\r\n\n0123:, ab";

fn text(length: impl Into<SizeRange>) -> impl Strategy<Value = Vec<u8>> {
    vec(select(ALPHABET), length)
}

/// `include` says whether a message keeps its delimiter or prefix.
fn format(include: bool) -> impl Strategy<Value = Format> {
    let field = || (select(&[0, 1, 1, 2, 3, 4, 8, 255]), select(&[Endian::Big, Endian::Little]));
    prop_oneof![
        text(1..=3).prop_map(move |delimiter| Format::Delimiter { delimiter, include_delimiter: include }),
        Just(Format::Line { terminator: b"\r\n".to_vec(), last_line: None }),
        select(&[0, 1, 3, 9, u64::MAX]).prop_map(|size| Format::Fixed { size }),
        field().prop_map(move |(bytes, endian)| Format::LengthPrefix {
            bytes,
            endian,
            include_prefix: include
        }),
        Just(Format::Netstring),
        Just(Format::Varint { include_prefix: include }),
        select(b" :\0")
            .prop_map(move |separator| Format::DecimalLength { separator, include_prefix: include }),
        (select(&[0, 0, 1, 3, u64::MAX]), field(), select(&[0, 0, 1, -4, i64::MIN, i64::MAX])).prop_map(
            |(offset, (bytes, endian), adjust)| Format::LengthField { offset, bytes, endian, adjust }
        ),
    ]
}

/// Gives the sizes in turn, over and over.
fn cycling(sizes: &[usize]) -> impl FnMut() -> usize {
    let mut sizes = sizes.iter().cycle();
    move || *sizes.next().expect("there is at least one size")
}

#[test]
fn messages_and_errors_do_not_depend_on_the_split() {
    let (delivered, failed) = (Cell::new(0), Cell::new(0));
    let pieces = vec((text(0..12), prop::bool::weighted(0.875)), 1..=8);
    let max_frame = select(&[None, None, Some(0), Some(5), Some(9), Some(u64::MAX)]);
    let max_buffer = select(&[1, 6, 7, 10, 11, 1 << 23, usize::MAX]);
    let cases =
        (prop_oneof![format(false), format(true)], pieces, max_frame, max_buffer, vec(1..10usize, 1..8));
    check(CASES, cases, |(format, pieces, max_frame, max_buffer, reads)| {
        let (sender, mut wire) = (Framer::new(format.clone(), None), Vec::new());
        for (text, is_framed) in &pieces {
            match sender.wrap(text) {
                Ok(envelope) if *is_framed => wire.extend(envelope.parts().concat()),
                _ => wire.extend(text),
            }
        }
        let framer = Framer::new(format, max_frame);
        let whole = feed(&framer, &wire, max_buffer, || usize::MAX);
        prop_assert_eq!(&feed(&framer, &wire, max_buffer, || 1), &whole);
        prop_assert_eq!(&feed(&framer, &wire, max_buffer, cycling(&reads)), &whole);
        delivered.set(delivered.get() + whole.0.len() as u32);
        failed.set(failed.get() + u32::from(whole.1.is_err()));
        Ok(())
    });
    let (delivered, failed) = (delivered.get(), failed.get());
    assert!(delivered > CASES && failed > CASES / 4, "{delivered} messages and {failed} errors prove little");
}

#[test]
fn what_is_wrapped_comes_back() {
    let tried = Cell::new(0);
    let payload = select(&[0usize, 1, 3, 9, 10, 99, 100, 127, 128, 255, 256, 300]).prop_flat_map(text);
    check(CASES, (format(false), payload, vec(1..200usize, 1..4)), |(format, mut payload, reads)| {
        match &format {
            Format::Delimiter { delimiter, .. } => payload.retain(|byte| *byte != delimiter[0]),
            Format::Line { .. } => payload.retain(|byte| *byte != b'\n'),
            _ => {}
        }
        let framer = Framer::new(format.clone(), Some(payload.len() as u64));
        let Ok(envelope) = framer.wrap(&payload) else { return Ok(()) };
        let wire = envelope.parts().concat();
        if let Format::LengthField { offset, bytes, .. } = format {
            let field = offset as usize..offset as usize + usize::from(bytes.clamp(1, 8));
            payload[field.clone()].copy_from_slice(&wire[field]);
        }
        prop_assert_eq!(
            feed(&framer, &wire.repeat(2), wire.len(), cycling(&reads)),
            (vec![payload; 2], Ok(0))
        );
        tried.set(tried.get() + 1);
        Ok(())
    });
    assert!(tried.get() > CASES / 2, "only {} payloads were accepted", tried.get());
}
