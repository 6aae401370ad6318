//! The one table of calls. The host turns each name, such as `stream.close`, into a number as it loads.

use super::*;

const FAMILIES: &[(&str, &[Call])] = &[
    ("check", checks::CALLS),
    ("consumer", stream::CONSUMER_CALLS),
    ("deferred", registration::DEFERRED_CALLS),
    ("dgram", dgram::CALLS),
    ("event", kernel::EVENT_CALLS),
    ("file", file::CALLS),
    ("http", web::HTTP_CALLS),
    ("inotify", inotify::CALLS),
    ("inotify_watch", inotify::WATCH_CALLS),
    ("io", registration::IO_CALLS),
    ("listener", listener::CALLS),
    ("lookup", lookup::CALLS),
    ("loop", event_loop::CALLS),
    ("operation", operation::CALLS),
    ("pool", pool::CALLS),
    ("process", process::CALLS),
    ("resource", resource::CALLS),
    ("runtime", resource::RUNTIME_CALLS),
    ("signal", kernel::SIGNAL_CALLS),
    ("stream", stream::CALLS),
    ("stream_setup", stream_setup::CALLS),
    ("tail", tail::CALLS),
    ("timer", kernel::TIMER_CALLS),
    ("tls", tls::CALLS),
    ("tty", tty::CALLS),
    ("watch", registration::WATCH_CALLS),
    ("websocket", web::WEBSOCKET_CALLS),
    ("worker", worker::CALLS),
];

/// A call's number: its family's place, counted from 1, and below that its place in the family.
pub type LeCall = u32;

const FAMILY_SHIFT: u32 = 16;

pub(super) fn number_of(name: &[u8]) -> Option<LeCall> {
    let (family, name) = std::str::from_utf8(name).ok()?.split_once('.')?;
    let family = FAMILIES.iter().position(|&(known, _)| known == family)?;
    let place = FAMILIES[family].1.iter().position(|&(known, _)| known == name)?;
    LeCall::try_from(((family + 1) << FAMILY_SHIFT) | place).ok()
}

pub(super) fn find(number: LeCall) -> Option<Handler> {
    let (family, place) = ((number >> FAMILY_SHIFT) as usize, (number % (1 << FAMILY_SHIFT)) as usize);
    Some(FAMILIES.get(family.checked_sub(1)?)?.1.get(place)?.1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn every_call_has_a_number_of_its_own() {
        let mut numbers = HashSet::new();
        for (family, calls) in FAMILIES {
            for (name, _) in *calls {
                let number = number_of(format!("{family}.{name}").as_bytes()).unwrap();
                assert!(find(number).is_some() && numbers.insert(number), "{family}.{name}");
            }
        }
        assert!(number_of(b"stream.clsoe").is_none() && find(0).is_none());
    }
}
