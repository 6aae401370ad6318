//! Name lookups, on threads that start on demand and end when there is nothing left to do.

use crate::base::error::{Error, ErrorKind, Result, refuse};
use crate::engine::resource::Context;
use crate::sys::address::Address;
use crate::sys::fork::ForkEpoch;
use crate::sys::io::EventFd;
use crate::sys::lookup::{self, Answer, LookupError};
use crate::sys::{self, Errno, environment, mask};
use std::collections::{HashMap, VecDeque};
use std::os::fd::RawFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const MAX_THREADS: usize = 8;

/// A lookup failed.
pub fn resolve_error(failure: LookupError) -> Box<Error> {
    let error = Error::new(ErrorKind::Resolve, "resolve", failure.message.clone());
    error.with("errno", failure.errno.0).with("resolver_message", failure.message)
}

/// What a name answers in place of the system's resolver, so that tests send no query.
#[derive(Clone)]
pub struct Script {
    /// Literals, or the text of a failure.
    pub answer: std::result::Result<Vec<Vec<u8>>, String>,
    /// How long the answer takes.
    pub delay: Duration,
}

struct Question {
    host: Vec<u8>,
    port: u16,
    script: Option<Script>,
}

impl Question {
    fn ask(&self) -> Answer {
        let failure = |message: &str| LookupError { message: message.into(), errno: Errno::ENOENT };
        let addresses: Vec<Address> = match &self.script {
            None => lookup::resolve(Some(&self.host), self.port)?,
            Some(script) => {
                thread::sleep(script.delay);
                let literals = script.answer.as_ref().map_err(|message| failure(message))?;
                literals.iter().filter_map(|literal| lookup::literal(literal, self.port)).collect()
            }
        };
        if addresses.is_empty() { Err(failure("the name has no address")) } else { Ok(addresses) }
    }
}

struct Mailbox {
    answer: Mutex<Option<Answer>>,
    notifier: EventFd,
}

/// A lookup in flight. Dropping it abandons the answer.
pub struct Lookup(Arc<Mailbox>);

impl Lookup {
    /// Readable once there is an answer.
    pub fn fd(&self) -> RawFd {
        self.0.notifier.fd()
    }

    /// Takes the answer, if it has come.
    pub fn answer(&self) -> Option<Answer> {
        lock(&self.0.answer).take()
    }
}

#[derive(Default)]
struct Backlog {
    questions: VecDeque<(Question, Weak<Mailbox>, environment::Reader)>,
    workers: usize,
    unanswered: usize,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn work(backlog: &Mutex<Backlog>) {
    let mut waiting = lock(backlog);
    while let Some((question, mailbox, reader)) = waiting.questions.pop_front() {
        drop(waiting);
        let answer = (mailbox.strong_count() > 0).then(|| question.ask());
        drop(reader);
        waiting = lock(backlog);
        waiting.unanswered -= 1;
        if let Some(mailbox) = mailbox.upgrade() {
            *lock(&mailbox.answer) = answer;
            let _ = mailbox.notifier.add(1);
        }
    }
    waiting.workers -= 1;
}

struct Pool {
    epoch: ForkEpoch,
    backlog: Arc<Mutex<Backlog>>,
    threads: Vec<JoinHandle<()>>,
}

impl Drop for Pool {
    /// A child has none of the threads, and must not touch their handles.
    fn drop(&mut self) {
        if !self.epoch.is_current() {
            self.threads.drain(..).for_each(std::mem::forget);
        }
    }
}

/// One interpreter's lookups.
#[derive(Default)]
pub struct Resolver {
    pool: Option<Pool>,
    scripts: HashMap<Vec<u8>, Script>,
}

/// Starts a lookup that does not block. A managed fork is refused until it has finished.
pub fn start_lookup(cx: &mut Context<'_>, host: &[u8], port: u16) -> sys::Result<Lookup> {
    if cx.shared::<Resolver>().pool.is_none() {
        cx.guard_forks(|runtime| runtime.shared::<Resolver>().stop_threads());
    }
    cx.shared::<Resolver>().start(host, port)
}

impl Resolver {
    /// Makes a name answer as the script says.
    pub fn script(&mut self, host: Vec<u8>, script: Script) {
        self.scripts.insert(host, script);
    }

    fn question(&self, host: &[u8], port: u16) -> Question {
        Question { host: host.to_vec(), port, script: self.scripts.get(host).cloned() }
    }

    /// The addresses to bind to. Blocks for a name; `*` is the wildcard.
    pub fn resolve_for_binding(&self, host: &[u8], port: u16) -> Answer {
        match lookup::literal(host, port) {
            Some(address) => Ok(vec![address]),
            None if host == b"*" => lookup::resolve(None, port),
            None => self.question(host, port).ask(),
        }
    }

    fn start(&mut self, host: &[u8], port: u16) -> sys::Result<Lookup> {
        let question = self.question(host, port);
        let mailbox = Arc::new(Mailbox { answer: Mutex::new(None), notifier: EventFd::new()? });
        self.pool.take_if(|pool| !pool.epoch.is_current());
        let pool = self.pool.get_or_insert_with(|| Pool {
            epoch: ForkEpoch::current(),
            backlog: Arc::default(),
            threads: Vec::new(),
        });
        pool.threads.retain(|thread| !thread.is_finished());

        let mut backlog = lock(&pool.backlog);
        if backlog.workers < MAX_THREADS {
            let (shared, builder) =
                (Arc::clone(&pool.backlog), thread::Builder::new().name("resolver".into()));
            match mask::with_all_blocked(|_| builder.spawn(move || work(&shared))) {
                Ok(thread) => {
                    pool.threads.push(thread);
                    backlog.workers += 1;
                }
                Err(error) if backlog.workers == 0 => return Err(error.into()),
                Err(_) => {}
            }
        }
        backlog.questions.push_back((question, Arc::downgrade(&mailbox), environment::Reader::begin()));
        backlog.unanswered += 1;
        Ok(Lookup(mailbox))
    }

    /// Before a managed fork: waits for finishing threads, and refuses if one is at work.
    pub(crate) fn stop_threads(&mut self) -> Result<()> {
        let Some(pool) = self.pool.as_mut().filter(|pool| pool.epoch.is_current()) else { return Ok(()) };
        if lock(&pool.backlog).unanswered > 0 {
            return refuse("cannot fork with active resolver requests");
        }
        pool.threads.drain(..).for_each(|thread| drop(thread.join()));
        Ok(())
    }
}
