//! Declaring options, and reading a record of them.

use super::Argument;
use linux_event_core::base::error::{Failure, Result, refuse};
use linux_event_core::base::value::Value;
use std::collections::BTreeMap;

/// A set of options, whose `Default` has the value of each that is not given.
pub(crate) trait Options: Default {
    /// Takes one option, or returns `None` if its name is not of this set.
    fn set(&mut self, option: Argument<'_>) -> Option<Result<()>>;

    /// Adds the names of the options that are callbacks.
    fn list_callbacks(_: &mut Vec<&'static str>) {}

    /// For the host, which looks for methods of those names.
    fn callback_names() -> Value {
        let mut names = Vec::new();
        Self::list_callbacks(&mut names);
        Value::list(names)
    }

    /// The defaults, with a record laid over them.
    fn read(record: Argument<'_>) -> Result<Self> {
        let mut options = Self::default();
        options.apply(record)?;
        Ok(options)
    }

    /// Lays a record over the present values.
    fn apply(&mut self, record: Argument<'_>) -> Result<()> {
        self.apply_or_else(record.fields(), |names| format!("unknown options: {names}"))
    }

    /// Lays what a class method returned over them. That comes as the method's title and a record.
    fn apply_class(&mut self, returned: Argument<'_>) -> Result<()> {
        let title = returned.at(0).text().unwrap_or_default();
        self.apply_or_else(returned.at(1).fields(), |names| {
            format!("{title} returned unknown options: {names}")
        })
    }

    /// As `apply`, for any named values, and with other words for unknown names.
    #[inline]
    fn apply_or_else<'a>(
        &mut self,
        fields: impl Iterator<Item = Argument<'a>> + Clone,
        complaint: impl Fn(&str) -> String,
    ) -> Result<()> {
        if fields.clone().all(|option| matches!(self.set(option), Some(Ok(())))) {
            return Ok(());
        }
        apply_in_order(fields.collect(), &mut |option| self.set(option), &complaint)
    }

    /// Those of `names` that the record has, even with no value, in the order of `names`.
    fn given<'n>(record: Argument<'_>, names: &[&'n str]) -> Vec<&'n str> {
        let is_declared = |name| Self::default().set(Argument::NOTHING.named(name)).is_some();
        debug_assert!(names.iter().copied().all(is_declared), "one of {names:?} is no option");
        names.iter().copied().filter(|name| record.has(name)).collect()
    }
}

/// No options at all.
impl Options for () {
    fn set(&mut self, _: Argument<'_>) -> Option<Result<()>> {
        None
    }
}

/// Makes the refusal the same whatever the order of the pairs: unknown names come first, and then the
/// alphabet decides. Of two pairs with one name, only the later counts, as in a hash.
#[cold]
fn apply_in_order(
    fields: Vec<Argument<'_>>,
    set: &mut dyn FnMut(Argument<'_>) -> Option<Result<()>>,
    complaint: &dyn Fn(&str) -> String,
) -> Result<()> {
    let by_name: BTreeMap<_, _> = fields.into_iter().map(|option| (option.name(), option)).collect();
    let (mut unknown, mut failure) = (Vec::new(), None::<Failure>);
    for (name, option) in by_name {
        match set(option) {
            None => unknown.push(name),
            Some(outcome) => failure = failure.or(outcome.err()),
        }
    }
    if unknown.is_empty() { failure.map_or(Ok(()), Err) } else { refuse(complaint(&unknown.join(", "))) }
}

/// The name of an option whose field may be a raw identifier.
pub(crate) const fn key(field: &'static str) -> &'static [u8] {
    match field.as_bytes() {
        [b'r', b'#', name @ ..] | name => name,
    }
}

/// Declares a struct of [`Options`].
///
/// ```text
/// options! {
///     struct Example {
///         backlog: i32 = 4096 => integer(1, i32::MAX),      // name: type = default => rule
///         host: Option<Vec<u8>> = None => optional(text),
///     }
///     callbacks { on_accept }                               // coderefs; the field says if one was given
///     includes { common: CommonOptions }                    // other sets, whose names it takes too
/// }
/// ```
macro_rules! options {
    (
        $(#[$meta:meta])* $visibility:vis struct $name:ident {
            $($(#[$field_meta:meta])* $field:ident: $type:ty = $default:expr => $rule:expr,)*
        }
        $(callbacks { $($callback:ident),* $(,)? })?
        $(includes { $($part:ident: $part_type:ty),* $(,)? })?
    ) => {
        $(#[$meta])*
        #[derive(Clone)]
        $visibility struct $name {
            $($(#[$field_meta])* pub $field: $type,)*
            $($(pub $callback: bool,)*)?
            $($(pub $part: $part_type,)*)?
        }

        impl Default for $name {
            fn default() -> Self {
                Self {
                    $($field: $default,)*
                    $($($callback: false,)*)?
                    $($($part: Default::default(),)*)?
                }
            }
        }

        impl $crate::options::Options for $name {
            fn set(
                &mut self,
                option: $crate::options::Argument<'_>,
            ) -> Option<linux_event_core::base::error::Result<()>> {
                $(if option.key() == const { $crate::options::key(stringify!($field)) } {
                    return Some($rule(option).map(|value| self.$field = value));
                })*
                $($(if option.key() == stringify!($callback).as_bytes() {
                    return Some($crate::options::rules::coderef(option).map(|()| self.$callback = true));
                })*)?
                None$($(.or_else(|| $crate::options::Options::set(&mut self.$part, option)))*)?
            }

            fn list_callbacks(_names: &mut Vec<&'static str>) {
                $($(_names.push(stringify!($callback));)*)?
                $($(<$part_type as $crate::options::Options>::list_callbacks(_names);)*)?
            }
        }
    };
}

pub(crate) use options;
