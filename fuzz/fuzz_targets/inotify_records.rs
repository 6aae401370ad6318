//! Any bytes are cut into records that lie within them, or are refused.

#![no_main]

use linux_event_core::codec::inotify_record as record;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut rest = bytes;
    while let Some((record, size)) = record::parse(rest) {
        assert!((16..=rest.len()).contains(&size));
        assert_eq!(record.wd.to_ne_bytes(), rest[..4]);
        if let Some(name) = record.name {
            assert!(!name.is_empty() && !name.contains(&0) && rest[16..size].starts_with(name));
        }
        assert_eq!(record::parse(&rest[..size - 1]), None);
        rest = &rest[size..];
    }
});
