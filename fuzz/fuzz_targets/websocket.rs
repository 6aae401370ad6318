//! Any bytes from a peer, however they are split, have one outcome and cause no panic.

#![no_main]

use linux_event_core::codec::protocol::Content;
use linux_event_web::replay;

const MAX_MESSAGE: u64 = 300;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&[role, ref sizes @ ..], input)) = data.split_first_chunk::<4>() else { return };
    // A server, a client that has yet to be answered, or one that has been.
    let (is_client, start) = (role % 3 > 0, if role % 3 == 2 { replay::ANSWER } else { b"" });
    let input = [start, input].concat();
    let whole = replay::websocket(is_client, MAX_MESSAGE, [&input[..]]);
    assert_eq!(replay::websocket(is_client, MAX_MESSAGE, replay::split(&input, sizes)), whole);
    for (bytes, content) in &whole.messages {
        assert!(bytes.len() as u64 <= MAX_MESSAGE);
        assert!(*content == Content::Binary || std::str::from_utf8(bytes).is_ok());
    }
});
