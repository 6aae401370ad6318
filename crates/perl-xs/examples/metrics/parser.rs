//! Parses StatsD lines, such as `logins:1|c`, and calls these methods of the stream:
//!
//! - `on_metric($name, $value, $type)` for each good line;
//! - `on_bad_line($reason)` for each other, which is skipped.

use linux_event_perl_xs::{Consumer, Host, Operations, RawConsumer, Result};
use std::ffi::CStr;

/// The symbol that `server.pl` looks up.
#[unsafe(no_mangle)]
pub static METRICS_OPERATIONS: Operations = Operations::raw::<Parser>();

const LONGEST_LINE: usize = 1024;

#[derive(Default)]
struct Parser {
    /// The start of this line was too long, and has been dropped.
    is_skipping: bool,
}

impl Consumer for Parser {
    const NAME: &'static CStr = c"StatsD parser";
}

impl RawConsumer for Parser {
    // One line a call, so that a `close`, `pause_read` or `transition_to` in Perl stops the next.
    fn input(&mut self, host: &Host, bytes: &[u8]) -> Result<usize> {
        let Some(end) = bytes.iter().position(|&byte| byte == b'\n') else {
            // Bytes that are not taken come again, with more behind them.
            self.is_skipping |= bytes.len() > LONGEST_LINE;
            return Ok(if self.is_skipping { bytes.len() } else { 0 });
        };
        let is_too_long = std::mem::take(&mut self.is_skipping) || end > LONGEST_LINE;
        match if is_too_long { Err("it is too long") } else { parse(&bytes[..end]) } {
            Ok((name, value, kind)) => {
                host.call("on_metric", [host.text(name), host.number(value), host.text(kind)])
            }
            Err(reason) => host.call("on_bad_line", [host.text(reason)]),
        }
        Ok(end + 1)
    }
}

fn parse(line: &[u8]) -> std::result::Result<(&str, f64, &str), &'static str> {
    let line = std::str::from_utf8(line).or(Err("it is not UTF-8"))?.trim_end();
    let (name, rest) = line.split_once(':').ok_or("it has no value")?;
    let (value, kind) = rest.split_once('|').ok_or("it has no type")?;
    let value =
        value.parse().ok().filter(|value: &f64| value.is_finite()).ok_or("its value is not a number")?;
    Ok((name, value, kind))
}
