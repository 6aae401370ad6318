//! Enums whose variants programs know by name.

/// A closed set of words.
pub trait Word: Copy + 'static {
    /// Every word of the set.
    const ALL: &'static [Self];

    /// How programs spell it.
    fn name(self) -> &'static str;

    /// The word that is spelt so.
    fn named(name: &[u8]) -> Option<Self> {
        Self::ALL.iter().copied().find(|word| word.name().as_bytes() == name)
    }
}

/// Declares an enum that is a [`Word`], and that becomes its name when it is passed to the host.
#[macro_export]
macro_rules! words {
    ($(#[$meta:meta])* $visibility:vis enum $name:ident {
        $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $visibility enum $name {
            $(#[doc = concat!("`", $word, "`.")] $(#[$variant_meta])* $variant,)*
        }

        impl $crate::base::words::Word for $name {
            const ALL: &'static [Self] = &[$(Self::$variant,)*];

            fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl From<$name> for $crate::base::value::Value {
            fn from(word: $name) -> Self {
                $crate::base::words::Word::name(word).into()
            }
        }
    };
}
