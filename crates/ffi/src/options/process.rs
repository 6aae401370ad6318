//! The options of a Process.

use super::rules::{array, boolean, hash, integer, optional, required, seconds, some};
use super::{Argument, CommonOptions, Options, options};
use linux_event_core::base::error::{Failure, Result, refuse};
use linux_event_core::base::output_queue::Watermarks;
use linux_event_core::resources::process::{Process, Reading, Recipe, Timeout, Wiring};
use linux_event_core::sys::io::descriptor_limit;
use linux_event_core::sys::spawn::{Leadership, Program};
use linux_event_core::sys::terminal::Size;
use std::ffi::CString;
use std::os::fd::RawFd;

const MOST: usize = i32::MAX as usize;
const SECOND: u64 = 1_000_000_000;
const STDIO: [&str; 3] = ["stdin", "stdout", "stderr"];

options! {
    pub(crate) struct ProcessCallbacks {
        pull: bool = false => boolean,
    }
    callbacks {
        on_exit, on_error, on_stdin_drain,
        on_stdout, on_stdout_line, on_stdout_eof, on_stderr, on_stderr_line, on_stderr_eof,
    }
}

options! {
    struct ObserveOptions {
        pid: Option<i32> = None => some(integer(1, i32::MAX)),
        reap: bool = true => boolean,
    }
    includes { common: CommonOptions, callbacks: ProcessCallbacks }
}

options! {
    /// What `process_options` may return, and `spawn` override.
    struct ProcessTuning {
        read_size: usize = 64 << 10 => integer(1, MOST),
        max_reads_per_tick: usize = 64 => integer(1, MOST),
        max_line: usize = 1 << 20 => integer(1, MOST),
        stdin_high_watermark: u64 = 1 << 20 => integer(0, MOST as u64),
        stdin_low_watermark: u64 = 256 << 10 => integer(0, MOST as u64),
        max_pending_stdin: u64 = 0 => integer(0, MOST as u64),
    }
}

options! {
    struct SpawnOptions {
        command: Option<Vec<CString>> = None => some(command),
        cwd: Option<CString> = None => optional(directory),
        env: Option<Vec<CString>> = None => optional(environment),
        stdin: Option<Wiring> = None => some(wiring),
        stdout: Option<Wiring> = None => some(wiring),
        stderr: Option<Wiring> = None => some(wiring),
        handles: Option<()> = None => optional(extra_handles),
        pty: Option<Size> = None => optional(window),
        process_group: bool = false => boolean,
        timeout: Option<u64> = None => optional(seconds),
        kill_after: u64 = 5 * SECOND => seconds,
        output_grace: u64 = SECOND => seconds,
    }
    includes { common: CommonOptions, callbacks: ProcessCallbacks, tuning: ProcessTuning }
}

options! {
    struct WindowKeys {
        rows: u16 = 24 => integer(1, u16::MAX),
        columns: u16 = 80 => integer(1, u16::MAX),
    }
}

/// `found` is a record of the callbacks, from options and methods alike.
pub(crate) fn observing(record: Argument<'_>, found: Argument<'_>) -> Result<Process> {
    require_on_exit(record, found)?;
    let options = ObserveOptions::read(record)?;
    if let Some(name) = STDIO.into_iter().find_map(|stream| callback_for(stream, found)) {
        return refuse(format!("{name} is unavailable when observing an existing process"));
    }
    Ok(Process::observing(required("pid", options.pid)?, options.reap))
}

/// `of_class` is what `process_options` returned.
pub(crate) fn spawning(record: Argument<'_>, found: Argument<'_>, of_class: Argument<'_>) -> Result<Process> {
    require_on_exit(record, found)?;
    let blame_class = |failure| match failure {
        Failure::Refused(reason) => {
            Failure::Message(format!("{}: {reason}", of_class.at(0).text().unwrap_or_default()))
        }
        other => other,
    };
    let mut options = SpawnOptions::default();
    options.tuning.apply(of_class.at(1)).map_err(blame_class)?;
    options.apply(record)?;
    let tuning = &options.tuning;
    let (high, low) = (tuning.stdin_high_watermark, tuning.stdin_low_watermark);
    if low > high {
        let failure = Failure::Refused("stdin_low_watermark must be <= stdin_high_watermark".into());
        let given = SpawnOptions::given(record, &["stdin_high_watermark", "stdin_low_watermark"]);
        return Err(if given.is_empty() { blame_class(failure) } else { failure });
    }
    let descriptors = (0..).zip(options.stdio(found)?).collect();
    let found = ProcessCallbacks::read(found)?;
    let [given, found] = [&options.callbacks, &found].map(ProcessCallbacks::for_output);
    let reading = Reading {
        read_size: tuning.read_size,
        reads_per_turn: tuning.max_reads_per_tick,
        by_lines: [is_by_lines("stdout", given[0], found[0])?, is_by_lines("stderr", given[1], found[1])?],
        max_line: tuning.max_line,
    };
    let marks = Watermarks { high, low, limit: tuning.max_pending_stdin };
    let program = Program {
        arguments: options.command.map_or_else(|| command(Argument::NOTHING.named("command")), Ok)?,
        environment: options.env,
        directory: options.cwd,
        leads: options
            .pty
            .map(|_| Leadership::Session)
            .or(options.process_group.then_some(Leadership::Group)),
    };
    let timeout = options.timeout.filter(|&timeout| timeout > 0);
    let timeout = timeout.map(|term_after| Timeout { term_after, kill_after: options.kill_after });
    let recipe =
        Recipe { program, descriptors, terminal: options.pty, timeout, output_grace: options.output_grace };
    Ok(Process::spawning(recipe, reading, marks))
}

impl SpawnOptions {
    fn stdio(&self, found: Argument<'_>) -> Result<[Wiring; 3]> {
        let stdio = match (self.pty, self.stdin, self.stdout) {
            (None, ..) => {
                [self.stdin, self.stdout, self.stderr].map(|given| given.unwrap_or(Wiring::Inherit))
            }
            (_, None, None) => [Wiring::Terminal, Wiring::Terminal, self.stderr.unwrap_or(Wiring::Stdout)],
            (_, Some(_), _) => return refuse("pty cannot be combined with stdin"),
            (_, _, Some(_)) => return refuse("pty cannot be combined with stdout"),
        };
        for (stream, wiring) in STDIO.into_iter().zip(stdio) {
            let is_ours = matches!(wiring, Wiring::Pipe | Wiring::Terminal);
            if let Some(name) = callback_for(stream, found).filter(|_| !is_ours) {
                return refuse(format!("{name} requires {stream} => pipe"));
            }
        }
        Ok(stdio)
    }
}

impl ProcessCallbacks {
    /// For stdout and stderr: whether there is a callback for bytes, and one for lines.
    fn for_output(&self) -> [(bool, bool); 2] {
        [(self.on_stdout, self.on_stdout_line), (self.on_stderr, self.on_stderr_line)]
    }
}

/// Output goes to one of two callbacks. As elsewhere, an option wins over a method.
fn is_by_lines(stream: &str, given: (bool, bool), found: (bool, bool)) -> Result<bool> {
    match if given == (false, false) { found } else { given } {
        (true, true) => refuse(format!("on_{stream} cannot be combined with on_{stream}_line")),
        (_, by_lines) => Ok(by_lines),
    }
}

fn require_on_exit(record: Argument<'_>, found: Argument<'_>) -> Result<()> {
    if record.has("on_exit") || found.has("on_exit") || record.field("pull").is_some_and(Argument::flag) {
        Ok(())
    } else {
        refuse("an on_exit callback is required, or pull => 1")
    }
}

/// The first of the callbacks that concern this standard stream.
fn callback_for(stream: &str, found: Argument<'_>) -> Option<String> {
    found.fields().map(|callback| callback.name().into_owned()).filter(|name| name.contains(stream)).min()
}

pub(crate) fn window(size: Argument<'_>) -> Result<Size> {
    let mut keys = WindowKeys::default();
    keys.apply_or_else(hash(size)?.fields(), |names| {
        format!("{} has unknown options: {names}", size.name())
    })?;
    Ok(Size { rows: keys.rows, columns: keys.columns })
}

fn c_string(value: Argument<'_>) -> Option<CString> {
    CString::new(value.system_bytes()?).ok()
}

fn command(value: Argument<'_>) -> Result<Vec<CString>> {
    let word = |word: Argument<'_>| match word.system_bytes().map(CString::new) {
        None => refuse("every command argument must be a defined scalar"),
        Some(word) => word.or_else(|_| refuse("command arguments cannot contain NUL")),
    };
    let words = array(value).into_iter().flatten().map(word).collect::<Result<Vec<_>>>()?;
    match words.first() {
        None => value.must("be a nonempty array reference"),
        Some(executable) if executable.is_empty() => refuse("executable must be a non-empty string"),
        Some(_) => Ok(words),
    }
}

fn directory(value: Argument<'_>) -> Result<CString> {
    let path = c_string(value).filter(|path| !path.is_empty());
    path.map_or_else(|| value.must("be a non-empty path without NUL bytes"), Ok)
}

fn environment(value: Argument<'_>) -> Result<Vec<CString>> {
    let mut variables: Vec<_> = hash(value)?.fields().collect();
    variables.sort_by_key(|variable| variable.key());
    let entry = |variable: Argument<'_>| {
        let name = variable.key();
        if name.is_empty() || name.contains(&b'=') || name.contains(&0) {
            return refuse("environment names must be nonempty, without = or NUL");
        }
        let entry =
            variable.system_bytes().and_then(|value| CString::new([name, b"=", &value].concat()).ok());
        entry.map_or_else(|| refuse("environment values must be defined scalars without NUL"), Ok)
    };
    variables.into_iter().map(entry).collect()
}

/// A handle's descriptor comes at attachment, through `redirect`.
fn wiring(value: Argument<'_>) -> Result<Wiring> {
    match value.text() {
        Ok("inherit") => Ok(Wiring::Inherit),
        Ok("pipe") => Ok(Wiring::Pipe),
        Ok("null") => Ok(Wiring::Null),
        Ok("stdout") if value.key() == b"stderr" => Ok(Wiring::Stdout),
        _ if value.descriptor()?.is_some() => Ok(Wiring::Inherit),
        _ => value.must("be inherit, pipe, null, or a filehandle"),
    }
}

fn extra_handles(value: Argument<'_>) -> Result<()> {
    let highest = descriptor_limit() - 1;
    for handle in hash(value)?.fields() {
        let key = handle.name();
        if !key
            .parse()
            .is_ok_and(|number: RawFd| (3..=highest).contains(&number) && number.to_string() == key)
        {
            return refuse(format!(
                "the keys of handles must be numbers from 3 to {highest}; below that, use stdin, stdout and stderr"
            ));
        }
        if handle.descriptor()?.is_none() {
            return refuse(format!("the value of handles for {key} must be a filehandle"));
        }
    }
    Ok(())
}
