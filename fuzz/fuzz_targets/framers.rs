//! For any format, limits and bytes: no panic, the same outcome however the input is split, and what is
//! wrapped comes back.
//!
//! From the project root: `cargo fuzz run -s none framers -- -max_total_time=60`

#![no_main]

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use libfuzzer_sys::fuzz_target;
use linux_event_core::codec::framer::{Endian, Format, FrameError, Framer, Scan};

fuzz_target!(|input: &[u8]| {
    // The only failure is an input too short to describe a case.
    let _ = check(Unstructured::new(input));
});

fn check(mut input: Unstructured) -> Result<()> {
    let format = format(&mut input)?;
    let max_frame = if input.arbitrary()? { Some(size(&mut input)?) } else { None };
    let max_buffer = size(&mut input)? as usize;
    let read_sizes: [u8; 4] = input.arbitrary()?;
    let bytes = input.take_rest();

    let framer = Framer::new(format.clone(), max_frame);
    let whole = feed(&framer, bytes, max_buffer, &[usize::MAX]);
    assert_eq!(feed(&framer, bytes, max_buffer, &[1]), whole);
    assert_eq!(feed(&framer, bytes, max_buffer, &read_sizes.map(|size| usize::from(size) + 1)), whole);
    check_round_trip(&framer, &format, bytes);
    Ok(())
}

fn check_round_trip(framer: &Framer, format: &Format, payload: &[u8]) {
    let Ok(envelope) = framer.wrap(payload) else { return };
    let wire = envelope.parts().concat();
    let message = match *format {
        // Nothing is escaped, so a payload that completes a delimiter early cannot come back.
        Format::Delimiter { ref delimiter, .. } if !ends_at_first_match(&wire, delimiter) => return,
        Format::Line { .. } if payload.contains(&b'\n') => return,
        Format::Delimiter { include_delimiter: true, .. }
        | Format::LengthPrefix { include_prefix: true, .. }
        | Format::Varint { include_prefix: true }
        | Format::DecimalLength { include_prefix: true, .. } => &wire,
        Format::LengthField { offset, bytes, .. } => {
            let (start, end) = (offset as usize, offset as usize + usize::from(bytes.clamp(1, 8)));
            assert_eq!((&wire[..start], &wire[end..]), (&payload[..start], &payload[end..]));
            &wire
        }
        _ => payload,
    };
    assert_eq!(feed(framer, &wire, wire.len(), &[usize::MAX]), (vec![message], Ok(0)));
}

fn ends_at_first_match(wire: &[u8], delimiter: &[u8]) -> bool {
    !delimiter.is_empty()
        && !wire[..wire.len() - 1].windows(delimiter.len()).any(|window| window == delimiter)
}

/// The messages, then the fault or the number of bytes left over.
fn feed<'a>(
    framer: &Framer,
    wire: &'a [u8],
    max_buffer: usize,
    read_sizes: &[usize],
) -> (Vec<&'a [u8]>, Result<usize, FrameError>) {
    let (mut messages, mut scan, mut start, mut end) = (Vec::new(), Scan::default(), 0, 0);
    for &size in read_sizes.iter().cycle() {
        end += size.min(wire.len() - end);
        loop {
            let held = &wire[start..end];
            match framer.cut(held, &mut scan, max_buffer) {
                Ok(Some(frame)) => {
                    assert!((1..=max_buffer).contains(&frame.wire_len));
                    messages.push(&held[frame.message]);
                    start += frame.wire_len;
                }
                Ok(None) => break assert!(held.len() < max_buffer),
                Err(error) => return (messages, Err(error)),
            }
        }
        if end == wire.len() {
            break;
        }
    }
    (messages, Ok(end - start))
}

fn format(input: &mut Unstructured) -> Result<Format> {
    let (include, bytes): (bool, u8) = input.arbitrary()?;
    let endian = *input.choose(&[Endian::Big, Endian::Little])?;
    Ok(match input.int_in_range(0..=7)? {
        0 => Format::Delimiter {
            delimiter: input.bytes(usize::from(bytes % 9))?.to_vec(),
            include_delimiter: include,
        },
        1 => Format::Line { terminator: b"\r\n".to_vec(), last_line: None },
        2 => Format::Fixed { size: size(input)? },
        3 => Format::LengthPrefix { bytes, endian, include_prefix: include },
        4 => Format::Netstring,
        5 => Format::Varint { include_prefix: include },
        6 => Format::DecimalLength { separator: *input.choose(b" :,\0\xff")?, include_prefix: include },
        _ => {
            let adjust =
                if input.arbitrary()? { input.arbitrary::<i8>()?.into() } else { input.arbitrary()? };
            Format::LengthField { offset: size(input)?, bytes, endian, adjust }
        }
    })
}

/// Small sizes are the ones that inputs reach, and huge ones are the ones that overflow.
fn size(input: &mut Unstructured) -> Result<u64> {
    Ok(match input.int_in_range(0..=2)? {
        0 => input.arbitrary::<u8>()?.into(),
        1 => u64::MAX - u64::from(input.arbitrary::<u8>()?),
        _ => input.arbitrary()?,
    })
}
