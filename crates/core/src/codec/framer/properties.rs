//! What holds for every format, option and input, tried on seeded random cases.

use std::cell::Cell;

use super::tests::{ROOMY, delimiter, feed, line};
use super::*;

const CASES: u64 = 20_000;

/// Few enough bytes that random text often holds delimiters and plausible headers.
const ALPHABET: &[u8] = b"\0\0\0\x01\x02\x80\xff\r\n\n0123:, ab";

thread_local! {
    static SEARCHED: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn count_searched(bytes: usize) {
    SEARCHED.set(SEARCHED.get() + bytes);
}

/// The SplitMix64 generator.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn text(&mut self, length: usize) -> Vec<u8> {
        (0..length).map(|_| self.pick(ALPHABET)).collect()
    }

    fn format(&mut self, include: bool) -> Format {
        let (bytes, endian) =
            (self.pick(&[0, 1, 1, 2, 3, 4, 8, 255]), self.pick(&[Endian::Big, Endian::Little]));
        let width = self.pick(&[1, 1, 2, 3]);
        match self.below(8) {
            0 => Format::Delimiter { delimiter: self.text(width), include_delimiter: include },
            1 => line(),
            2 => Format::Fixed { size: self.pick(&[0, 1, 3, 9, u64::MAX]) },
            3 => Format::LengthPrefix { bytes, endian, include_prefix: include },
            4 => Format::Netstring,
            5 => Format::Varint { include_prefix: include },
            6 => Format::DecimalLength { separator: self.pick(b" :\0"), include_prefix: include },
            _ => {
                let offset = self.pick(&[0, 0, 1, 3, u64::MAX]);
                Format::LengthField {
                    offset,
                    bytes,
                    endian,
                    adjust: self.pick(&[0, 0, 1, -4, i64::MIN, i64::MAX]),
                }
            }
        }
    }
}

#[test]
fn messages_and_errors_do_not_depend_on_the_split() {
    let (mut delivered, mut failed) = (0, 0);
    for seed in 0..CASES {
        let mut random = Random(seed);
        let format = random.format(seed % 2 == 0);
        let sender = Framer::new(format.clone(), None);
        let mut wire = Vec::new();
        for _ in 0..6 {
            let length = random.below(12);
            let text = random.text(length);
            match sender.wrap(&text) {
                Ok(envelope) if random.below(8) > 0 => wire.extend(envelope.parts().concat()),
                _ => wire.extend(&text),
            }
        }

        let framer =
            Framer::new(format, random.pick(&[None, None, Some(0), Some(5), Some(9), Some(u64::MAX)]));
        let max_buffer = random.pick(&[1, 6, 7, 10, 11, ROOMY, usize::MAX]);
        let whole = feed(&framer, &wire, max_buffer, || usize::MAX);
        assert_eq!(feed(&framer, &wire, max_buffer, || 1), whole, "seed {seed}");
        assert_eq!(feed(&framer, &wire, max_buffer, || 1 + random.below(9)), whole, "seed {seed}");
        delivered += whole.0.len() as u64;
        failed += u64::from(whole.1.is_err());
    }
    assert!(delivered > CASES && failed > CASES / 4, "{delivered} messages and {failed} errors prove little");
}

#[test]
fn what_is_wrapped_comes_back() {
    let mut tried = 0;
    for seed in 0..CASES {
        let mut random = Random(seed);
        let format = random.format(false);
        let length = random.pick(&[0, 1, 3, 9, 10, 99, 100, 127, 128, 255, 256, 300]);
        let mut payload = random.text(length);
        match &format {
            Format::Delimiter { delimiter, .. } => payload.retain(|byte| *byte != delimiter[0]),
            Format::Line { .. } => payload.retain(|byte| *byte != b'\n'),
            _ => {}
        }

        let framer = Framer::new(format.clone(), Some(payload.len() as u64));
        let Ok(envelope) = framer.wrap(&payload) else { continue };
        let wire = envelope.parts().concat();
        if let Format::LengthField { offset, bytes, .. } = format {
            let field = offset as usize..offset as usize + usize::from(bytes.clamp(1, 8));
            payload[field.clone()].copy_from_slice(&wire[field]);
        }
        let outcome = feed(&framer, &wire.repeat(2), wire.len(), || 1 + random.below(200));
        assert_eq!(outcome, (vec![payload; 2], Ok(0)), "seed {seed}");
        tried += 1;
    }
    assert!(tried > CASES / 2, "only {tried} payloads were accepted");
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
