//! Input for the reads of a `pull` object.
//!
//! An item leaves the buffer only as its read gets it, so a cancelled read loses nothing. The buffer outlasts
//! an EOF or an Error, and later reads empty it first.

use super::Delivery;
use crate::base::error::{Error, ErrorKind, Result, refuse};
use crate::base::handle::Handle;
use crate::base::value::{Lent, Value};
use crate::codec::framer::{Format, Frame, FrameError, Framer, Scan};
use crate::engine::callback::Call;
use crate::engine::operation::{Completion, SOURCE, closed_error};
use crate::engine::resource::Context;
use crate::resources::stream::Stream;
use crate::resources::stream::input::Side;

/// The most items that one object gives in a turn.
const TURN_BUDGET: u32 = 1024;

/// While nobody asks, a socket is read up to this much, so that its peer's EOF or reset is seen.
const READ_AHEAD: usize = 64 << 10;

/// What a read asks for.
#[derive(Clone, Copy)]
pub enum Item<'a> {
    /// A frame, or on a raw class whatever has arrived.
    Next,
    /// A line, without its LF or CR LF.
    Line,
    /// The bytes before a delimiter, which is not empty.
    Until(&'a [u8]),
    /// That many bytes.
    Exactly(usize),
}

impl Item<'_> {
    /// The method that asks for it.
    pub fn method(self) -> &'static str {
        match self {
            Self::Next => "recv",
            Self::Line => "read_line",
            Self::Until(_) => "read_until",
            Self::Exactly(_) => "read_exactly",
        }
    }
}

/// The latest [`Item`], kept so that asking again goes on with the same search.
#[derive(Default)]
enum Wanted {
    #[default]
    Next,
    Line(Framer),
    Until(Framer),
    Exactly(usize),
}

impl Wanted {
    fn method(&self) -> &'static str {
        match self {
            Self::Next => Item::Next,
            Self::Line(_) => Item::Line,
            Self::Until(_) => Item::Until(b""),
            Self::Exactly(_) => Item::Exactly(0),
        }
        .method()
    }
}

#[derive(Default)]
pub(in crate::resources::stream) struct Pull {
    /// The pending read, or `NONE`.
    read: Handle,
    /// The read whose callback `next` is about to return.
    pub delivered: Handle,
    /// Input is over, and the pending read has a copy of this many bytes queued. They stay in the buffer
    /// until that has been delivered.
    offered: Option<usize>,
    wanted: Wanted,
    /// The turn of the latest item, and how many that turn has had.
    turn: u32,
    count: u32,
    /// What closed the stream.
    pub error: Option<Box<Error>>,
}

impl Pull {
    #[inline]
    fn has_budget(&self, turn: u32) -> bool {
        self.turn != turn || self.count < TURN_BUDGET
    }
}

type Cut = std::result::Result<Option<Frame>, FrameError>;

impl Stream {
    /// Whether its input goes to reads.
    pub fn is_pull(&self) -> bool {
        self.pull.is_some()
    }

    #[inline]
    pub(in crate::resources::stream) fn has_pending_read(&self) -> bool {
        self.pull.as_ref().is_some_and(|pull| pull.read != Handle::NONE)
    }

    /// The item, if it is buffered and may be given without a turn. The bytes stay until the next call.
    #[inline]
    pub fn read_now(&mut self, cx: &mut Context<'_>, item: Item<'_>) -> Result<Option<Lent>> {
        self.ask_for(cx, item)?;
        let is_held = self.input.is_paused || self.input.awaits_output;
        let may_give = !is_held && self.pull.as_ref().is_some_and(|pull| pull.has_budget(cx.turn()));
        let Some(Ok(Some(frame))) = may_give.then(|| self.cut_wanted()) else { return Ok(None) };
        let bytes = self.take_item(cx, frame);
        if self.has_end_waiting() && self.input.buffer.buffered().is_empty() {
            cx.schedule_next_turn();
        }
        Ok(Some(bytes))
    }

    /// Makes `operation` the pending read.
    #[inline]
    pub fn read_later(&mut self, cx: &mut Context<'_>, item: Item<'_>, operation: Handle) -> Result<()> {
        self.ask_for(cx, item)?;
        cx.adopt_operation(operation)?;
        self.pull.iter_mut().for_each(|pull| pull.read = operation);
        let has_failed = self.pull.as_ref().is_some_and(|pull| pull.error.is_some());
        if has_failed || self.is_terminal() || self.input.is_finished() {
            self.finish_read(cx);
            return Ok(());
        }
        self.restart_read_clock(cx);
        let has_plaintext = self.secure.as_ref().is_some_and(|secure| secure.has_plaintext());
        if has_plaintext || self.has_end_waiting() || !matches!(self.cut_wanted(), Ok(None)) {
            cx.schedule_next_turn();
        }
        self.update_interest(cx);
        Ok(())
    }

    #[inline]
    fn ask_for(&mut self, cx: &Context<'_>, item: Item<'_>) -> Result<()> {
        if self.pull.as_ref().is_some_and(|pull| pull.offered.is_some() && !cx.is_operation_active(pull.read))
        {
            self.consume_offered();
        }
        let is_free = self.delivery == Delivery::Pull && self.input.side != Side::Absent;
        let Some(pull) = self.pull.as_mut().filter(|pull| is_free && pull.read == Handle::NONE) else {
            return self.refuse_read();
        };
        if self.policy.framer.is_some() && !matches!(item, Item::Next) {
            return refuse("requires a raw ordered-byte class: with a framer, use recv");
        }
        pull.wanted = match (item, &pull.wanted) {
            (Item::Next, Wanted::Next) | (Item::Line, Wanted::Line(_)) => return Ok(()),
            (Item::Until(delimiter), Wanted::Until(framer)) if framer.trailer(b"") == Some(delimiter) => {
                return Ok(());
            }
            (Item::Next, _) => Wanted::Next,
            (Item::Exactly(count), _) => Wanted::Exactly(count),
            (Item::Line, _) => {
                Wanted::Line(Framer::new(Format::Line { terminator: Vec::new(), last_line: None }, None))
            }
            (Item::Until(delimiter), _) => {
                let format = Format::Delimiter { delimiter: delimiter.to_vec(), include_delimiter: false };
                Wanted::Until(Framer::new(format, None))
            }
        };
        self.input.scan = Scan::default();
        Ok(())
    }

    #[cold]
    pub(in crate::resources::stream) fn consume_offered(&mut self) {
        let Some(pull) = &mut self.pull else { return };
        if let Some(count) = pull.offered.take() {
            pull.read = Handle::NONE;
            self.input.buffer.consume(count.min(self.input.buffer.buffered().len()));
        }
    }

    #[cold]
    fn refuse_read(&self) -> Result<()> {
        refuse(if self.input.side == Side::Absent {
            "stream has no readable side"
        } else if self.pull.is_none() {
            "requires an object made with pull => 1: this one's input goes to a callback"
        } else if self.has_pending_read() {
            "a read is already pending"
        } else {
            "input is being piped to another object: call unpipe first"
        })
    }

    /// Whether an EOF or an Error is behind the buffered input.
    #[inline]
    pub(in crate::resources::stream) fn has_end_waiting(&self) -> bool {
        self.input.side == Side::Ending || self.input.failure.is_some()
    }

    /// Whether the buffer has all that the peer meant to send.
    fn has_whole_input(&self) -> bool {
        self.input.side == Side::Eof || (self.input.side == Side::Ending && !self.is_input_cut_short())
    }

    #[inline]
    pub(super) fn cut_wanted(&mut self) -> Cut {
        let (Some(pull), buffered) = (&self.pull, self.input.buffer.buffered()) else { return Ok(None) };
        let limit = if self.input.skip_limit_until_read { usize::MAX } else { self.policy.tuning.max_buffer };
        let first = |count: usize| Some(Frame { message: 0..count, wire_len: count });
        let framer = match (&pull.wanted, &self.policy.framer) {
            (&Wanted::Exactly(count), _) if count > limit => return Err(FrameError::MaxBuffer { limit }),
            (&Wanted::Exactly(count), _) => return Ok(first(count).filter(|_| count <= buffered.len())),
            _ if buffered.is_empty() => return Ok(None),
            (Wanted::Next, None) => return Ok(first(buffered.len())),
            (Wanted::Next, Some(framer)) => framer,
            (Wanted::Line(framer) | Wanted::Until(framer), _) => framer,
        };
        match framer.cut(buffered, &mut self.input.scan, limit) {
            Ok(None) if framer.delivers_last_line(!self.link.is_socket()) && self.has_whole_input() => {
                self.input.scan = Scan::default();
                let end = buffered.len() - usize::from(buffered.ends_with(b"\r"));
                Ok(Some(Frame { message: 0..end, wire_len: buffered.len() }))
            }
            cut => cut.inspect_err(|_| self.input.scan = Scan::default()),
        }
    }

    #[inline]
    fn take_item(&mut self, cx: &Context<'_>, frame: Frame) -> Lent {
        if let Some(pull) = &mut self.pull {
            let turn = cx.turn();
            (pull.turn, pull.count) =
                (turn, if pull.turn == turn { pull.count.saturating_add(1) } else { 1 });
        }
        let bytes = self.input.buffer.buffered()[frame.message].into();
        self.input.buffer.consume(frame.wire_len);
        bytes
    }

    /// Whether this turn has given an item and more input is buffered, so that more replies are likely.
    #[inline]
    pub(in crate::resources::stream) fn has_items_waiting(&self, cx: &Context<'_>) -> bool {
        self.pull.as_ref().is_some_and(|pull| {
            let is_reading = pull.read == Handle::NONE && pull.count > 0 && pull.turn == cx.turn();
            is_reading && !self.input.buffer.buffered().is_empty() && cx.is_loop_running()
        })
    }

    /// How many more bytes may be read while no read is pending.
    fn read_ahead_room(&self) -> usize {
        let limit = if self.link.is_socket() || self.is_close_awaited() { READ_AHEAD } else { 0 };
        limit.min(self.policy.tuning.max_buffer).saturating_sub(self.input.buffer.buffered().len())
    }

    #[inline]
    pub(super) fn is_pull_full(&self) -> bool {
        !self.has_pending_read() && self.input.side == Side::Open && self.read_ahead_room() == 0
    }

    /// Whether an EOF or an Error has to wait for the buffered input to be read.
    pub(in crate::resources::stream) fn is_end_withheld(&mut self) -> bool {
        if self.has_pending_read() {
            let is_cut_off = !self.input.buffer.buffered().is_empty() && self.input.failure.is_none();
            return is_cut_off || self.cut_wanted().is_ok_and(|frame| frame.is_some());
        }
        !self.input.buffer.buffered().is_empty() && !self.is_close_awaited()
    }

    /// Whether a socket can do nothing more until the program reads.
    #[inline]
    pub(in crate::resources::stream) fn is_waiting_for_reader(&self) -> bool {
        let is_unread = self.delivery == Delivery::Pull && !self.has_pending_read() && self.link.is_socket();
        is_unread && !self.input.is_finished() && (self.has_end_waiting() || self.is_pull_full())
    }

    #[inline]
    fn read_at_most(&mut self, cx: &mut Context<'_>, most: usize) -> bool {
        let kept = self.input.budget.bytes.saturating_sub(most);
        self.input.budget.bytes -= kept;
        let has_read = self.read(cx);
        self.input.budget.bytes += kept;
        has_read
    }

    #[inline]
    pub(super) fn next_pulled(&mut self, cx: &mut Context<'_>) -> Option<Call> {
        if !self.has_pending_read() {
            while self.read_at_most(cx, self.read_ahead_room()) {}
            return None;
        }
        if !(cx.is_in_turn() && self.pull.as_ref()?.has_budget(cx.turn())) {
            cx.schedule_next_turn();
            return None;
        }
        let completion = loop {
            match self.cut_wanted() {
                Ok(Some(frame)) => break Ok(Value::Lent(self.take_item(cx, frame))),
                Ok(None) => {}
                Err(error) => return self.reject(cx, &error),
            }
            let (buffered, was_open) = (self.input.buffer.buffered().len(), self.input.side == Side::Open);
            let room = self.policy.tuning.max_buffer.saturating_sub(buffered).max(1);
            if self.read_at_most(cx, room) || (was_open && self.input.side == Side::Ending) {
                continue;
            }
            if buffered == 0 || self.input.side != Side::Ending || self.input.failure.is_some() {
                return None;
            }
            break Err(self.truncation_error().with(SOURCE, cx.handle.0));
        };
        let pull = self.pull.as_mut()?;
        pull.delivered = std::mem::take(&mut pull.read);
        Some(cx.deliver_operation(pull.delivered, completion))
    }

    #[cold]
    fn truncation_error(&mut self) -> Box<Error> {
        self.input.truncated = self.input.buffer.buffered().len();
        let message = format!("input ended after {} bytes of an item", self.input.truncated);
        Error::new(ErrorKind::Framing, "truncated", message)
    }

    /// No more input will come, so the pending read gets its outcome now.
    #[cold]
    pub(in crate::resources::stream) fn finish_read(&mut self, cx: &mut Context<'_>) {
        let is_waiting = |pull: &&mut Box<Pull>| pull.read != Handle::NONE && pull.offered.is_none();
        let Some(pull) = self.pull.as_mut().filter(is_waiting) else { return };
        let (read, error, method) =
            (std::mem::take(&mut pull.read), pull.error.clone(), pull.wanted.method());
        let has_ended = self.input.side == Side::Eof;
        let completion: Completion = match self.cut_wanted() {
            Ok(Some(frame)) => {
                let item = self.input.buffer.buffered()[frame.message].to_vec();
                self.pull
                    .iter_mut()
                    .for_each(|pull| (pull.read, pull.offered) = (read, Some(frame.wire_len)));
                return cx.offer_operation(read, Ok(vec![item.into()]));
            }
            Ok(None) if has_ended && self.input.buffer.buffered().is_empty() => Ok(vec![Value::Nothing]),
            Ok(None) if has_ended => Err(self.truncation_error()),
            Err(fault) if has_ended => Err(Error::new(ErrorKind::Framing, "frame", fault.to_string())),
            Ok(None) | Err(_) => {
                self.is_error_received |= error.is_some();
                Err(error.unwrap_or_else(|| closed_error(method)))
            }
        };
        cx.finish_operation(read, completion.map_err(|error| error.with(SOURCE, cx.handle.0)));
    }

    /// The pending read fails with this, and so do later ones once the buffer has no item left.
    pub(in crate::resources::stream) fn fail_reads(&mut self, cx: &mut Context<'_>, error: &Error) {
        let Some(pull) = &mut self.pull else { return };
        pull.error = Some(Box::new(error.clone()));
        if pull.read != Handle::NONE && pull.offered.is_none() {
            self.is_error_received = true;
            let error = Box::new(error.clone()).with(SOURCE, cx.handle.0);
            cx.finish_operation(std::mem::take(&mut pull.read), Err(error));
        }
    }

    pub(in crate::resources::stream) fn cancel_read(&mut self, cx: &mut Context<'_>, operation: Handle) {
        if let Some(pull) = self.pull.as_mut().filter(|pull| pull.read == operation) {
            (pull.read, pull.offered) = (Handle::NONE, None);
            if cx.is_ours() {
                self.update_interest(cx);
            }
        }
    }
}
