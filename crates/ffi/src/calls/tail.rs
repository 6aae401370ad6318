//! Calls on a Tail.

use super::Call;
use crate::options::{Argument, CommonOptions, Options, options, rules};
use linux_event_core::base::error::{Error, ErrorKind, Result};
use linux_event_core::resources::tail::{Position, Start, Tail};
use std::path::PathBuf;

pub(super) const CALLS: &[Call] = &[
    ("new", |call, args| call.create(new_tail(TailOptions::read(args.at(0))?)?)),
    ("callback_names", |_, _| Ok(TailOptions::callback_names())),
    ("state", |call, _| call.view(Tail::state)),
    ("is_terminal", |call, _| call.view(|tail: &Tail| tail.state().is_terminal())),
    ("path", |call, _| call.view(Tail::path)),
    ("position", |call, _| call.view(|tail: &Tail| tail.position().map(|position| position.to_string()))),
    ("is_read_paused", |call, _| call.view(Tail::is_read_paused)),
    ("pause_read", |call, _| call.call_infallible(Tail::pause_read)),
    ("resume_read", |call, _| call.call_infallible(Tail::resume_read)),
    ("close", |call, _| call.call_fork_safe(Tail::close)),
];

options! {
    struct TailOptions {
        path: Option<PathBuf> = None => rules::some(rules::path),
        from: Start = Start::End => start,
        max_line: usize = 1 << 20 => rules::integer(1, i32::MAX as usize),
    }
    callbacks { on_line, on_error }
    includes { common: CommonOptions }
}

fn start(value: Argument<'_>) -> Result<Start> {
    let start = match value.text().unwrap_or_default() {
        "end" => Some(Start::End),
        "start" => Some(Start::At(Position::default())),
        text => Position::parse(text).map(Start::At),
    };
    start.map_or_else(|| value.must("be start, end or a position that a Tail gave"), Ok)
}

fn new_tail(options: TailOptions) -> Result<Tail> {
    let path = std::path::absolute(rules::required("path", options.path)?)
        .map_err(|error| Error::system(ErrorKind::File, "getcwd", error.into()))?;
    Ok(Tail::new(path, options.from, options.max_line))
}
