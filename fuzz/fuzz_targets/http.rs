//! Any bytes from a client, however they are split, have one outcome and cause no panic.

#![no_main]

use linux_event_web::http::Limits;
use linux_event_web::replay;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((sizes, input)) = data.split_at_checked(3) else { return };
    let limits = Limits { max_head: 400, max_body: 300, ..Limits::default() };
    let whole = replay::http(limits, [input]);
    assert_eq!(replay::http(limits, replay::split(input, sizes)), whole);
    for (variables, body) in &whole.requests {
        let mut names: Vec<_> = variables.lines().map(|line| line.split('=').next()).collect();
        names.sort_unstable();
        assert!(names.windows(2).all(|pair| pair[0] != pair[1]), "a variable comes twice");
        assert!(body.len() as u64 <= limits.max_body);
    }
});
