//! What a Stream, Pipe or TTY class says about its objects, and whether their callbacks suit it.

use super::framer::framer;
use super::rules::{boolean, nested, some, word};
use super::socket::{SocketClass, SocketKeys};
use super::tuning::TuningKeys;
use super::{Argument, Options, options};
use linux_event_core::base::error::{Result, refuse};
use linux_event_core::codec::framer::Framer;
use linux_event_core::engine::resource::Resource;
use linux_event_core::net::options::Settings;
use linux_event_core::resources::stream::{Policy, Tuning};
use linux_event_core::words;
use std::rc::Rc;

words! {
    /// The base class, as the host names it.
    pub(crate) enum Base {
        Socket = "stream-socket",
        Pipe = "pipe",
        Tty = "tty",
    }
}

#[derive(Clone, Default)]
pub(crate) struct StreamSocket;

impl SocketClass for StreamSocket {
    const OPTIONS: &[&str] = &[
        "keepalive",
        "keepalive_count",
        "keepalive_idle",
        "keepalive_interval",
        "receive_buffer",
        "receive_handles",
        "send_buffer",
        "tcp_nodelay",
        "tcp_user_timeout",
    ];
}

options! {
    pub(crate) struct StreamCallbacks {}
    callbacks {
        on_data, on_message, on_messages, on_ready, on_transport_ready, on_drain, on_eof, on_error, on_close,
        on_resize,
    }
}

impl StreamCallbacks {
    /// The names of those that take input.
    fn of_input(&self) -> impl Iterator<Item = &'static str> {
        let all = [(self.on_data, ON_DATA), (self.on_message, ON_MESSAGE), (self.on_messages, ON_MESSAGES)];
        all.into_iter().filter_map(|(is_there, name)| is_there.then_some(name))
    }

    pub fn has(&self, input_callback: &str) -> bool {
        self.of_input().any(|name| name == input_callback)
    }
}

const ON_DATA: &str = "on_data";
const ON_MESSAGE: &str = "on_message";
const ON_MESSAGES: &str = "on_messages";

options! {
    /// The options by which a constructor or a recipe departs from its class.
    pub(crate) struct Overrides {
        framer: Option<Rc<Framer>> = None => some(|value: Argument<'_>| framer(value).map(Rc::new)),
        tuning: Option<Box<TuningKeys>> = None => some(|value: Argument<'_>| nested(value).map(Box::new)),
        pull: Option<bool> = None => some(boolean),
    }
}

options! {
    /// A native consumer's flags.
    pub(crate) struct ConsumerFlags {
        is_raw: bool = false => boolean,
        starts_paused: bool = false => boolean,
        wants_flush: bool = false => boolean,
    }
}

/// The native half of the host's record of a class.
#[derive(Clone)]
pub(crate) struct StreamClass {
    pub name: Rc<str>,
    pub base: Base,
    pub policy: Rc<Policy>,
    pub methods: StreamCallbacks,
    /// Whether it has `configure_socket`.
    pub has_hook: bool,
    has_consumer: bool,
    takes_raw_input: bool,
}

impl Resource for StreamClass {}

impl StreamClass {
    /// From its name, base, callback methods, hook, framer, consumer, `stream_tuning` and `socket_options`.
    pub fn new(facts: Argument<'_>) -> Result<Self> {
        let [name, base, methods, hook, declared, consumer, of_tuning, of_socket] =
            std::array::from_fn(|index| facts.at(index));
        let (mut tuning, mut socket) = (TuningKeys::default(), SocketKeys::<StreamSocket>::default());
        tuning.apply_class(of_tuning)?;
        socket.apply_class(of_socket)?;
        let policy = Policy {
            tuning: tuning.over(Tuning::default()),
            framer: declared.map(framer)?.map(Rc::new),
            settings: socket.over(Settings::default()),
            ..Policy::default()
        };
        let class = Self {
            name: name.characters().unwrap_or_default().into(),
            base: word(base)?,
            policy: Rc::new(policy),
            methods: StreamCallbacks::read(methods)?,
            has_hook: hook.is_given(),
            has_consumer: consumer.is_given(),
            takes_raw_input: ConsumerFlags::read(consumer)?.is_raw,
        };
        class.check_policy(&class.policy)?;
        Ok(class)
    }

    /// The policy of an object or a recipe. `base` is the class's own, or that of a recipe.
    pub fn policy_with(&self, base: &Rc<Policy>, overrides: &Overrides) -> Result<Rc<Policy>> {
        let mut policy = base.clone();
        if let Some(framer) = &overrides.framer {
            Rc::make_mut(&mut policy).framer = Some(framer.clone());
        }
        if let Some(keys) = &overrides.tuning {
            Rc::make_mut(&mut policy).tuning = keys.over(base.tuning);
        }
        if overrides.pull == Some(true) {
            Rc::make_mut(&mut policy).is_pull = true;
        }
        self.check_policy(&policy)?;
        match self.methods.of_input().find(|&name| (name == ON_DATA) == policy.framer.is_some()) {
            None => Ok(policy),
            Some(ON_DATA) => refuse(format!("{} declares a framer, and so cannot define on_data", self.name)),
            Some(name) => refuse(format!(
                "{} defines {name} but does not declare a framer: add framer => 'Line'",
                self.name
            )),
        }
    }

    /// The policy after a transition to this class. What `tuning` the object was made with still lies
    /// over the class's, as far as it suits the class.
    pub fn policy_after(
        &self,
        present: &Policy,
        mut tuning: TuningKeys,
        given: &StreamCallbacks,
    ) -> Result<Rc<Policy>> {
        let is_framed = self.policy.framer.is_some();
        let takes_batches = is_framed && (given.on_messages || self.methods.on_messages);
        tuning.read_batch_bytes.take_if(|_| self.has_consumer || is_framed);
        tuning.message_batch_size.take_if(|_| self.has_consumer || !takes_batches);
        // One watermark alone could contradict the class's other.
        if tuning.high_watermark.is_some() != tuning.low_watermark.is_some() {
            let marks = present.tuning.watermarks;
            (tuning.high_watermark, tuning.low_watermark) = (Some(marks.high), Some(marks.low));
        }
        let overrides =
            Overrides { framer: None, tuning: Some(Box::new(tuning)), pull: Some(present.is_pull) };
        self.policy_with(&self.policy, &overrides)
    }

    fn check_policy(&self, policy: &Policy) -> Result<()> {
        if self.has_consumer {
            self.check_consumer(policy)?;
        }
        policy.check()
    }

    #[cold]
    fn check_consumer(&self, policy: &Policy) -> Result<()> {
        let tuning = &policy.tuning;
        let batches = [
            (tuning.read_batch_bytes, "read_batch_bytes"),
            (tuning.message_batch_size, "message_batch_size"),
        ];
        let batches = batches.into_iter().filter_map(|(size, name)| (size > 0).then_some(name));
        match (self.takes_raw_input, &policy.framer, self.methods.of_input().chain(batches).next()) {
            _ if policy.is_pull => refuse("pull cannot be combined with a native consumer"),
            (true, Some(_), _) => refuse("a raw native consumer requires an unframed class"),
            (false, None, _) => refuse("a native consumer requires a built-in native framer"),
            (.., Some(name)) => refuse(format!("a native consumer cannot be combined with {name}")),
            _ => Ok(()),
        }
    }

    /// Refuses a stream that the consumer could not read.
    pub fn check_readable(&self, is_readable: bool) -> Result<()> {
        if self.has_consumer && !is_readable {
            refuse("a native consumer requires a readable side")
        } else {
            Ok(())
        }
    }

    /// The callback that input goes to, if it goes to one.
    pub fn input_callback(&self, policy: &Policy) -> Option<&'static str> {
        match policy.framer {
            _ if self.has_consumer || policy.is_pull => None,
            None => Some(ON_DATA),
            Some(_) if policy.tuning.message_batch_size > 0 => Some(ON_MESSAGES),
            Some(_) => Some(ON_MESSAGE),
        }
    }

    /// That callback, if the object has it neither as an option nor as a method.
    pub fn missing_callback(&self, policy: &Policy, given: &StreamCallbacks) -> Option<&'static str> {
        self.input_callback(policy).filter(|name| !given.has(name) && !self.methods.has(name))
    }

    /// Why an object with these callbacks could not take input.
    pub fn input_complaint(&self, policy: &Policy, given: &StreamCallbacks) -> Option<&'static str> {
        self.missing_callback(policy, given).map(|name| match name {
            ON_DATA => "a readable raw object requires on_data",
            _ => "a readable framed object requires on_message or on_messages, whichever its batch size calls for",
        })
    }

    /// Refuses callbacks that would never be called. A recipe may serve both batch modes.
    pub fn check_callbacks(&self, policy: &Policy, given: &StreamCallbacks, is_recipe: bool) -> Result<()> {
        if given.on_resize && !matches!(self.base, Base::Tty) {
            return refuse("on_resize is available only to a TTY");
        }
        let wanted = self.input_callback(policy);
        given.of_input().try_for_each(|name| match (name, wanted) {
            _ if Some(name) == wanted => Ok(()),
            (_, None) if self.has_consumer => {
                refuse(format!("a native consumer cannot be combined with {name}"))
            }
            (_, None) => refuse(format!("pull and task cannot be combined with {name}")),
            (ON_DATA, _) => {
                refuse("on_data requires a raw ordered-byte class: with a framer, use on_message")
            }
            (_, Some(ON_DATA)) => {
                refuse(format!("{name} requires a framed ordered-byte class: add framer => 'Line'"))
            }
            _ if is_recipe => Ok(()),
            (ON_MESSAGE, _) => refuse("on_message cannot be combined with message_batch_size"),
            _ => refuse("on_messages requires message_batch_size"),
        })
    }
}
