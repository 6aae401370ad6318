//! File calls as one-shot operations, on blocking threads.

mod handles;
mod request;

pub use request::{HandleRequest, PathRequest};

use crate::base::error::{Result, refuse};
use crate::base::handle::Handle;
use crate::base::state::ObjectState;
use crate::base::value::Value;
use crate::engine::blocking::{Job, Queue};
use crate::engine::resource::{AbandonReason, Context, Next, Resource, ResourceKind};
use crate::sys::epoll::Events;
use crate::sys::file;
use handles::OpenFiles;
use request::{Failed, Location, Reply};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::os::fd::{IntoRawFd, OwnedFd, RawFd};
use std::path::PathBuf;
use std::time::Duration;

static FILES: Queue = Queue { name: "file", concurrency: 4, idle_time: Duration::from_secs(2) };

/// Up to this size, copying from the page cache takes less time than passing the read to a thread.
const MAX_DIRECT_READ: usize = 64 << 10;

type Outcome = std::result::Result<Reply, Failed>;

struct Pending {
    operation: Handle,
    name: &'static str,
    job: Job<Outcome>,
    /// The program's descriptor, for an operation on a handle.
    fd: Option<RawFd>,
}

/// The operations of one `Linux::Event::File`.
pub struct File {
    state: ObjectState,
    max_size: usize,
    /// By the index of the operation, which is also the part that its job makes ready.
    pending: FxHashMap<u32, Pending>,
    /// Results of `open`. They stay here until their callback, so that a cancel closes them.
    opened: VecDeque<(Handle, OwnedFd)>,
}

impl File {
    /// `max_size` is the most bytes that one read may return.
    pub fn new(max_size: usize) -> Self {
        Self {
            state: ObjectState::Unattached,
            max_size,
            pending: FxHashMap::default(),
            opened: VecDeque::new(),
        }
    }

    /// The `state` method's answer.
    pub fn state(&self) -> ObjectState {
        self.state
    }

    /// The most bytes that one read may return.
    pub fn max_size(&self) -> usize {
        self.max_size
    }

    /// How many operations have no result yet.
    pub fn pending(&self) -> usize {
        self.pending.len() + self.opened.len()
    }

    /// Refuses a File that cannot start an operation.
    pub fn check_active(&self) -> Result<()> {
        match self.state {
            ObjectState::Active => Ok(()),
            ObjectState::Unattached => refuse("the object must be attached to a Loop"),
            _ => refuse("File is closed"),
        }
    }

    /// Starts an operation on a path.
    pub fn on_path(
        &mut self,
        cx: &mut Context<'_>,
        operation: Handle,
        path: PathBuf,
        request: PathRequest,
    ) -> Result<()> {
        self.check_active()?;
        cx.adopt_operation(operation)?;
        let (name, location) = (request.name(), Location::new(path, &request));
        // Of two replacements of one file, the later must win.
        let sequence = matches!(request, PathRequest::WriteFile { .. })
            .then(|| FxBuildHasher.hash_one(location.absolute()));
        self.start(cx, operation, name, None, sequence, move || request.run(&location));
        Ok(())
    }

    /// Starts an operation on an open file, after all earlier ones on it.
    pub fn on_handle(
        &mut self,
        cx: &mut Context<'_>,
        operation: Handle,
        fd: RawFd,
        request: HandleRequest,
    ) -> Result<()> {
        self.check_active()?;
        cx.adopt_operation(operation)?;
        if let HandleRequest::ReadAt { offset, length } = request {
            if length > self.max_size {
                return refuse(format!("length must be at most max_size, which is {}", self.max_size));
            }
            let may_try = (1..=MAX_DIRECT_READ).contains(&length) && !cx.shared::<OpenFiles>().is_in_use(fd);
            if let Some(bytes) = may_try.then(|| file::read_cached(fd, offset, length)).flatten() {
                cx.finish_operation(operation, Ok(vec![bytes.into()]));
                return Ok(());
            }
        }
        let name = request.name();
        match cx.shared::<OpenFiles>().duplicate(fd) {
            Ok((_, identity)) if request.is_misplaced_by(identity.flags) => {
                return refuse(
                    "the handle is open for appending, so Linux would ignore the offset: use append",
                );
            }
            Ok((duplicate, identity)) => {
                let sequence = Some(FxBuildHasher.hash_one((fd, identity)));
                self.start(cx, operation, name, Some(fd), sequence, move || request.run(&duplicate));
            }
            Err(errno) => cx.finish_operation(operation, Err(Failed::from(errno).into_error(name))),
        }
        Ok(())
    }

    fn start(
        &mut self,
        cx: &mut Context<'_>,
        operation: Handle,
        name: &'static str,
        fd: Option<RawFd>,
        sequence: Option<u64>,
        work: impl FnOnce() -> Outcome + Send + 'static,
    ) {
        match Job::start(cx, &FILES, operation.index(), sequence, work) {
            Ok(job) => {
                fd.into_iter().for_each(|fd| cx.shared::<OpenFiles>().begin_operation(fd));
                self.pending.insert(operation.index(), Pending { operation, name, job, fd });
                cx.set_kept_by_loop(true);
            }
            Err(errno) => cx.finish_operation(operation, Err(Failed::from(errno).into_error(name))),
        }
    }

    fn forget(&mut self, cx: &mut Context<'_>, part: u32) {
        if let Some(Pending { fd: Some(fd), job, .. }) = self.pending.remove(&part) {
            drop(job);
            cx.shared::<OpenFiles>().end_operation(fd);
        }
    }

    /// Fails what is pending. A call that a thread has begun still runs to its end.
    pub fn close(&mut self, cx: &mut Context<'_>) {
        self.end(cx, ObjectState::Closed);
        cx.release();
    }

    fn end(&mut self, cx: &mut Context<'_>, state: ObjectState) {
        if !self.state.is_terminal() {
            self.state = state;
        }
        self.opened.clear();
        for part in self.pending.keys().copied().collect::<Vec<_>>() {
            self.forget(cx, part);
        }
    }
}

impl Resource for File {
    fn kind(&self) -> Option<ResourceKind> {
        Some(ResourceKind::File)
    }

    /// Its operations do that.
    fn keeps_loop_busy(&self) -> bool {
        false
    }

    fn attach(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.state = ObjectState::Active;
        cx.set_kept_by_loop(false);
        Ok(())
    }

    fn ready(&mut self, cx: &mut Context<'_>, part: u32, ready: Events) {
        let Some(pending) = self.pending.get(&part).filter(|_| ready != Events::NONE) else { return };
        let (operation, name) = (pending.operation, pending.name);
        match pending.job.take() {
            None => return,
            Some(Ok(Reply::Opened(file))) => self.opened.push_back((operation, file)),
            Some(Ok(reply)) => cx.finish_operation(operation, Ok(reply.into_values())),
            Some(Err(failed)) => cx.finish_operation(operation, Err(failed.into_error(name))),
        }
        self.forget(cx, part);
    }

    fn next(&mut self, cx: &mut Context<'_>) -> Option<Next> {
        let Some((operation, file)) = cx.is_in_turn().then(|| self.opened.pop_front()).flatten() else {
            cx.set_kept_by_loop(self.pending() > 0);
            return None;
        };
        // The callback makes a handle that owns the descriptor.
        let call = cx.deliver_operation(operation, Ok(Value::from(file.into_raw_fd())));
        Some(Next::Reentrant(operation, call))
    }

    fn operation_cancelled(&mut self, cx: &mut Context<'_>, operation: Handle) {
        self.forget(cx, operation.index());
        self.opened.retain(|&(other, _)| other != operation);
        cx.set_kept_by_loop(self.pending() > 0);
    }

    fn abandon(&mut self, cx: &mut Context<'_>, why: AbandonReason) {
        self.end(cx, why.state(ObjectState::Closed));
    }

    fn awaits_real_time(&self) -> bool {
        self.pending() > 0
    }
}
