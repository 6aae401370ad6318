//! A Loop's `resolve` and `reverse_lookup`. Each lookup is a helper resource, until its operation ends.

use crate::base::error::{Error, Result, refuse};
use crate::base::handle::{Handle, Owner};
use crate::base::value::Value;
use crate::engine::blocking::Job;
use crate::engine::resource::{Context, Resource};
use crate::engine::runtime::Runtime;
use crate::net::resolver::{self, resolve_error};
use crate::sys::address::Address;
use crate::sys::epoll::Events;
use crate::sys::lookup::{self, Answer, LookupError};

/// What is asked.
pub enum Query {
    /// The addresses of a host.
    #[allow(missing_docs)]
    Addresses { host: Vec<u8>, port: u16, family: Option<i32> },
    /// The name of the address that this literal stands for.
    Name(Vec<u8>),
}

enum Work {
    Addresses(Job<Answer>),
    Name(Job<std::result::Result<Vec<u8>, LookupError>>),
}

struct Lookup {
    operation: Handle,
    query: Query,
    work: Option<Work>,
}

impl Runtime {
    /// Starts a lookup for a new operation of that Loop.
    pub fn look_up(&mut self, loop_id: Handle, operation: Handle, query: Query) -> Result<()> {
        let handle = self.resource_new(Owner::NOBODY, Lookup { operation, query, work: None });
        self.resource_attach(handle, loop_id).inspect_err(|_| self.free(handle))
    }
}

fn to_values(addresses: Vec<Address>) -> Vec<Value> {
    addresses.into_iter().map(Value::from).collect()
}

impl Lookup {
    fn finish(&mut self, cx: &mut Context<'_>, answer: std::result::Result<Vec<Value>, LookupError>) {
        cx.finish_operation(self.operation, answer.map_err(|failure| self.describe(resolve_error(failure))));
        cx.release();
    }

    fn describe(&self, error: Box<Error>) -> Box<Error> {
        match &self.query {
            Query::Addresses { host, .. } => error.with("host", host.clone()),
            Query::Name(host) => error.with("host", host.clone()).with("operation", "reverse_lookup"),
        }
    }
}

impl Resource for Lookup {
    fn attach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        cx.adopt_operation(self.operation)?;
        let started = match &self.query {
            Query::Addresses { host, port, family } => match lookup::literal(host, *port) {
                Some(address) => {
                    let answer = resolver::keep_family(vec![address], *family);
                    self.finish(cx, answer.map(to_values));
                    return Ok(());
                }
                None => resolver::start_lookup_in(cx, 0, host, *port, *family).map(Work::Addresses),
            },
            Query::Name(host) => match lookup::literal(host, 0) {
                Some(address) => resolver::start_reverse_lookup(cx, 0, host, address).map(Work::Name),
                None => return refuse("address must be an IPv4 or IPv6 address, as text or as an Address"),
            },
        };
        match started {
            Ok(work) => self.work = Some(work),
            Err(errno) => self.finish(cx, Err(errno.into())),
        }
        Ok(())
    }

    fn ready(&mut self, cx: &mut Context<'_>, _part: u32, _ready: Events) {
        let answer = self.work.as_ref().and_then(|work| match work {
            Work::Addresses(job) => Some(job.take()?.map(to_values)),
            Work::Name(job) => Some(job.take()?.map(|name| vec![name.into()])),
        });
        answer.into_iter().for_each(|answer| self.finish(cx, answer));
    }

    fn operation_cancelled(&mut self, cx: &mut Context<'_>, _operation: Handle) {
        cx.release();
    }

    fn awaits_real_time(&self) -> bool {
        true
    }
}
