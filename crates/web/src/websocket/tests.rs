use super::frame::{Opcode, apply_mask, write_header};
use crate::replay::{self, ANSWER};
use linux_event_core::codec::protocol::Content;

fn frame(opcode: Opcode, is_final: bool, payload: &[u8], is_masked: bool) -> Vec<u8> {
    let (mut frame, mut payload, mask) = (Vec::new(), payload.to_vec(), [0x37, 0xfa, 0x21, 0x3d]);
    write_header(&mut frame, opcode, payload.len(), is_masked);
    frame[0] &= if is_final { 0xff } else { 0x7f };
    if is_masked {
        apply_mask(&mut payload, mask);
        frame.extend(mask);
    }
    [frame, payload].concat()
}

#[test]
fn the_examples_of_rfc_6455_are_read() {
    let hello = [(b"Hello".to_vec(), Content::Ascii)];
    let masked: &[u8] = b"\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58";
    assert_eq!(replay::websocket(false, 99, [masked]).messages, hello);
    assert_eq!(replay::websocket(true, 99, [ANSWER, b"\x01\x03Hel\x80\x02lo"]).messages, hello);
}

#[test]
fn bad_text_is_refused_before_its_frame_ends() {
    let input = frame(Opcode::Text, true, b"ok \xed\xa0 and much more", true);
    assert_eq!(replay::websocket(false, 99, [&input[..11]]).closure.unwrap().code, 1007);
    assert_eq!(replay::websocket(false, 99, [&input[..10]]).closure.unwrap().code, 1006);
}

#[test]
fn the_result_never_depends_on_how_the_bytes_are_split() {
    let mut seen = std::collections::BTreeSet::new();
    for seed in 0..1500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let is_client = random.bool();
        let (mut input, mut sent) = (if is_client { ANSWER.to_vec() } else { Vec::new() }, Vec::new());
        for _ in 0..3 {
            let text = "añ€𝄞".repeat(random.usize(..30)).into_bytes();
            let (opcode, (start, end)) = (
                random.choice([Opcode::Text, Opcode::Binary]).unwrap(),
                text.split_at(random.usize(..=text.len())),
            );
            input.extend(frame(opcode, end.is_empty(), start, !is_client));
            input.extend(frame(Opcode::Ping, true, b"there?", !is_client));
            if !end.is_empty() {
                input.extend(frame(Opcode::Continuation, true, end, !is_client));
            }
            sent.push(text);
        }
        input.extend(frame(Opcode::Close, true, b"\x03\xe8bye", !is_client));
        let faults = random.usize(..3);
        for _ in 0..faults {
            let at = random.usize(..input.len());
            input[at] ^= 1 << random.u8(..8);
        }
        let whole = replay::websocket(is_client, 300, [&input[..]]);
        for sizes in [[1; 3], [random.u8(..8), random.u8(..40), random.u8(..)]] {
            assert_eq!(
                replay::websocket(is_client, 300, replay::split(&input, &sizes)),
                whole,
                "seed {seed}"
            );
        }
        if faults == 0 {
            assert!(whole.messages.iter().map(|(bytes, _)| bytes).eq(&sent), "seed {seed}");
        }
        seen.insert(whole.closure.unwrap().code);
    }
    assert!([1000, 1002, 1006, 1007, 1009].iter().all(|code| seen.contains(code)), "{seen:?}");
}
