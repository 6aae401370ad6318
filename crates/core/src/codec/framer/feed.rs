//! Feeding input to a framer, for the tests here and in `crates/properties`.

use super::{FrameError, Framer, Scan};

/// What became of some input: the messages, then the fault or the number of bytes left over.
pub type Outcome = (Vec<Vec<u8>>, Result<usize, FrameError>);

/// Feeds `wire` as a stream would, in reads of the sizes that `read_size` gives.
pub fn feed(
    framer: &Framer,
    wire: &[u8],
    max_buffer: usize,
    mut read_size: impl FnMut() -> usize,
) -> Outcome {
    let (mut messages, mut scan, mut start, mut end) = (Vec::new(), Scan::default(), 0, 0);
    while end < wire.len() {
        end += read_size().min(wire.len() - end);
        loop {
            let held = &wire[start..end];
            match framer.cut(held, &mut scan, max_buffer) {
                Ok(Some(frame)) => {
                    assert!((1..=max_buffer).contains(&frame.wire_len));
                    messages.push(held[frame.message].to_vec());
                    start += frame.wire_len;
                }
                Ok(None) => break assert!(held.len() < max_buffer),
                Err(error) => return (messages, Err(error)),
            }
        }
    }
    (messages, Ok(end - start))
}
