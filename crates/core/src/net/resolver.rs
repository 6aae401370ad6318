//! Name lookups, as jobs on blocking threads.

use crate::base::error::{Error, ErrorKind, Result, refuse};
use crate::engine::blocking::{Job, Queue};
use crate::engine::resource::Context;
use crate::engine::runtime::Runtime;
use crate::sys::address::Address;
use crate::sys::lookup::{self, Answer, LookupError};
use crate::sys::{self, Errno, environment};
use std::collections::HashMap;
use std::thread;
use std::time::Duration;

static LOOKUPS: Queue = Queue { name: "resolver", concurrency: 8, idle_time: Duration::ZERO };

/// A lookup failed.
pub fn resolve_error(failure: LookupError) -> Box<Error> {
    let error = Error::new(ErrorKind::Resolve, "resolve", failure.message.clone());
    error.with("errno", failure.errno.0).with("resolver_message", failure.message)
}

/// What a name answers in place of the system's resolver, so that tests send no query.
#[derive(Clone)]
pub struct Script {
    /// Literals, or the text of a failure. The script of a literal has its name here.
    pub answer: std::result::Result<Vec<Vec<u8>>, String>,
    /// How long the answer takes.
    pub delay: Duration,
}

impl Script {
    fn play(&self) -> std::result::Result<&[Vec<u8>], LookupError> {
        thread::sleep(self.delay);
        self.answer.as_deref().map_err(|message| not_found(message))
    }
}

fn not_found(message: &str) -> LookupError {
    LookupError { message: message.into(), errno: Errno::ENOENT }
}

/// Drops the addresses of any other family. None left is a failure.
pub fn keep_family(mut addresses: Vec<Address>, family: Option<i32>) -> Answer {
    addresses.retain(|address| family.is_none_or(|family| family == address.family()));
    match (addresses.is_empty(), family) {
        (false, _) => Ok(addresses),
        (true, None) => Err(not_found("the name has no address")),
        (true, Some(_)) => Err(not_found("the host has no address of that family")),
    }
}

struct Question {
    host: Vec<u8>,
    port: u16,
    family: Option<i32>,
    script: Option<Script>,
}

impl Question {
    fn ask(&self) -> Answer {
        let addresses = match &self.script {
            None => lookup::resolve(Some(&self.host), self.port, self.family)?,
            Some(script) => {
                script.play()?.iter().filter_map(|literal| lookup::literal(literal, self.port)).collect()
            }
        };
        keep_family(addresses, self.family)
    }
}

/// A lookup in flight. Dropping it abandons the answer.
pub type Lookup = Job<Answer>;

/// One interpreter's lookups.
#[derive(Default)]
pub struct Resolver {
    guards_forks: bool,
    scripts: HashMap<Vec<u8>, Script>,
}

/// Starts a lookup that does not block. The resource's `part` is ready when the answer is.
pub fn start_lookup(cx: &mut Context<'_>, part: u32, host: &[u8], port: u16) -> sys::Result<Lookup> {
    start_lookup_in(cx, part, host, port, None)
}

/// The same, for the addresses of one family only.
pub fn start_lookup_in(
    cx: &mut Context<'_>,
    part: u32,
    host: &[u8],
    port: u16,
    family: Option<i32>,
) -> sys::Result<Lookup> {
    let question = Question { family, ..cx.shared::<Resolver>().question(host, port) };
    start_job(cx, part, move || question.ask())
}

/// Starts looking for the name of `address`, which `literal` spells.
pub fn start_reverse_lookup(
    cx: &mut Context<'_>,
    part: u32,
    literal: &[u8],
    address: Address,
) -> sys::Result<Job<std::result::Result<Vec<u8>, LookupError>>> {
    let script = cx.shared::<Resolver>().scripts.get(literal).cloned();
    start_job(cx, part, move || match script {
        None => lookup::name_of(&address),
        Some(script) => Ok(script.play()?.concat()),
    })
}

fn start_job<T: Send + 'static>(
    cx: &mut Context<'_>,
    part: u32,
    ask: impl FnOnce() -> T + Send + 'static,
) -> sys::Result<Job<T>> {
    if !std::mem::replace(&mut cx.shared::<Resolver>().guards_forks, true) {
        cx.guard_forks(check_fork);
    }
    let reader = environment::Reader::begin();
    Job::start(cx, &LOOKUPS, part, None, move || {
        let _reader = reader;
        ask()
    })
}

/// The C library's resolver takes locks, also as a thread ends, and a child would inherit them taken.
fn check_fork(runtime: &mut Runtime) -> Result<()> {
    if runtime.join_threads(&LOOKUPS) { Ok(()) } else { refuse("cannot fork with active resolver requests") }
}

impl Resolver {
    /// Makes a name answer as the script says.
    pub fn script(&mut self, host: Vec<u8>, script: Script) {
        self.scripts.insert(host, script);
    }

    fn question(&self, host: &[u8], port: u16) -> Question {
        Question { host: host.to_vec(), port, family: None, script: self.scripts.get(host).cloned() }
    }

    /// The addresses to bind to. Blocks for a name; `*` is the wildcard.
    pub fn resolve_for_binding(&self, host: &[u8], port: u16) -> Answer {
        match lookup::literal(host, port) {
            Some(address) => Ok(vec![address]),
            None if host == b"*" => lookup::resolve(None, port, None),
            None => self.question(host, port).ask(),
        }
    }
}
