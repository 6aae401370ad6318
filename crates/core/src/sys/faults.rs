//! Failures on purpose, in builds for testing.
//!
//! `LINUX_EVENT_FAULTS` holds rules such as `recv:11:20`, separated by spaces: the call (or `*`), the
//! errno, and the percentage of calls that fail. The call `short` cuts writes short instead.

use super::{Errno, Result};
use std::io::IoSlice;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

struct Rule {
    call: String,
    errno: Errno,
    percent: u64,
}

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let parse = |rule: &str| {
        let [call, errno, percent] = rule.split(':').collect::<Vec<_>>()[..] else { return None };
        Some(Rule { call: call.into(), errno: Errno(errno.parse().ok()?), percent: percent.parse().ok()? })
    };
    let rules = std::env::var("LINUX_EVENT_FAULTS").unwrap_or_default();
    rules.split_whitespace().map(|rule| parse(rule).expect("a rule is CALL:ERRNO:PERCENT")).collect()
});

/// The same numbers in every run.
fn random() -> u64 {
    static COUNTER: AtomicU64 = AtomicU64::new(1);
    let mixed = COUNTER.fetch_add(1, Relaxed).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32
}

fn find(applies: impl Fn(&str) -> bool) -> Option<&'static Rule> {
    RULES.iter().find(|rule| applies(&rule.call) && random() % 100 < rule.percent)
}

pub fn strike(name: &str) -> Result<()> {
    find(|call| call == name || call == "*").map_or(Ok(()), |rule| Err(rule.errno))
}

pub fn shorten<'a>(parts: &'a [IoSlice<'a>]) -> Vec<IoSlice<'a>> {
    match parts.iter().find(|part| !part.is_empty()).filter(|_| find(|call| call == "short").is_some()) {
        Some(first) => vec![IoSlice::new(&first[..=random() as usize % first.len()])],
        None => parts.to_vec(),
    }
}
